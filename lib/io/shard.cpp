#include "io/shard.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "io/checksum.hpp"
#include "io/json_text.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/copy.hpp"

namespace shardmesh {
namespace {

constexpr Index block_bytes = Index{1} << 20;

Index checksums_length(Index bytes) {
  return ceil_div(bytes, block_bytes) * Index{checksum_digits};
}

}  // namespace

std::string write_shard(const std::filesystem::path& path,
                        const std::map<std::string, ConstView>& tiles) {
  std::map<std::string, StoredArray> arrays;
  Metadata checksums;
  for (const auto& [name, tile] : tiles) {
    arrays[name] = {tile.dtype, tile.shape};
    checksums[name].assign(checksums_length(tile.bytes()), '0');
  }
  // The placeholders are as long as the checksums, so the offsets hold.
  encode_safetensors_start(arrays, checksums);

  FileReplacement replacement(path);
  const File file(replacement.temporary(), File::Access::write, path);
  const Buffer buffer(block_bytes);
  for (const auto& [name, tile] : tiles) {
    const Index element = size_of(tile.dtype);
    checksums[name].clear();
    for (Index offset = 0; offset < tile.bytes(); offset += block_bytes) {
      const std::span block(buffer.data(), std::min(block_bytes, tile.bytes() - offset));
      kernels::pack(tile, {offset / element, (offset + std::ssize(block)) / element}, tile.dtype,
                    block.data());
      checksums[name] += checksum_of(block);
      file.write_at(arrays[name].data_offset + offset, block);
    }
  }
  const std::string start = encode_safetensors_start(arrays, checksums);
  file.write_at(0, std::as_bytes(std::span(start)));
  replacement.commit();
  return checksum_of(std::span(start));
}

ShardReader::ShardReader(std::filesystem::path path, const std::string& header_checksum)
    : path_(std::move(path)) {
  const File file(path_, File::Access::read);
  header_ = explaining("cannot read " + path_.string(), [&] {
    const std::string start = read_safetensors_start(file);
    if (checksum_of(std::span(start)) != header_checksum)
      fail("it is corrupt: its header's checksum does not match");
    return parse_safetensors_start(start, file.size());
  });
}

void ShardReader::read(const std::string& name, DType dtype, const Shape& shape, const Box& box,
                       const View& into) const {
  const auto array = header_.arrays.find(name);
  const auto checksums = header_.metadata.find(name);
  const Index bytes = element_count(shape) * size_of(dtype);
  if (array == header_.arrays.end() || array->second.dtype != dtype ||
      array->second.shape != shape || checksums == header_.metadata.end() ||
      std::ssize(checksums->second) != checksums_length(bytes)) {
    fail("cannot read {}: it lacks the tile of {:?} that the manifest lists", path_.string(), name);
  }

  const File file(path_, File::Access::read);
  const Buffer buffer(std::min(bytes, block_bytes));
  Index loaded = -1;
  const auto load = [&](Index index) {
    const std::span block(buffer.data(), std::min(block_bytes, bytes - index * block_bytes));
    file.read_at(array->second.data_offset + index * block_bytes, block);
    if (checksum_of(block) != checksums->second.substr(index * checksum_digits, checksum_digits)) {
      fail("cannot read {}: it is corrupt: the checksum of {:?} does not match", path_.string(),
           name);
    }
    loaded = index;
  };
  const auto read_at = [&](Index offset, std::span<std::byte> wanted) {
    while (!wanted.empty()) {
      if (offset / block_bytes != loaded) load(offset / block_bytes);
      const Index count = std::min<Index>(std::ssize(wanted), block_bytes - offset % block_bytes);
      std::memcpy(wanted.data(), buffer.data() + offset % block_bytes, count);
      wanted = wanted.subspan(count);
      offset += count;
    }
  };
  read_tile(read_at, {dtype, shape}, box, into);
}

}  // namespace shardmesh
