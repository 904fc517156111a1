#include "shardmesh/io/safetensors.hpp"

#include "io/json_text.hpp"
#include "io/safetensors_header.hpp"
#include "io/tensor_source.hpp"
#include "io/whole_file.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh {
namespace {

class SafetensorsSource final : public detail::TensorSource {
 public:
  SafetensorsSource(const std::filesystem::path& location, std::unique_ptr<File> file,
                    SafetensorsHeader header)
      : file_(std::move(file)), arrays_(std::move(header.arrays)) {
    path = location;
    foreign = std::move(header.foreign);
    metadata = std::move(header.metadata);
    for (const auto& [name, array] : arrays_)
      entries.emplace(name, Entry{array.dtype, array.shape});
  }

  void read_tile_of(const std::string& name, const Tensor& tensor) const override {
    read_own_tile(*file_, arrays_.at(name), tensor);
  }

 private:
  // Kept open, since the offsets would not hold for a file that has replaced it.
  std::unique_ptr<File> file_;
  std::map<std::string, StoredArray> arrays_;
};

}  // namespace

void save_safetensors(const Group& group, const std::filesystem::path& path,
                      const NamedTensors& tensors, const Metadata& metadata) {
  require_storable(group, path, tensors);
  std::map<std::string, StoredArray> arrays;
  for (const auto& [name, tensor] : tensors) arrays[name] = {tensor.dtype(), tensor.shape()};
  std::string start;
  agree(group, [&] {
    start = explaining("cannot write " + path.string(),
                       [&] { return encode_safetensors_start(arrays, metadata); });
  });
  // Rank 0 writes the header, with its own metadata.
  Index data_start = std::ssize(start);
  broadcast(group, std::span(&data_start, 1), 0);
  for (auto& [name, array] : arrays) array.data_offset += data_start - std::ssize(start);
  std::vector<std::pair<StoredArray, Tensor>> contents;
  for (const auto& [name, tensor] : tensors) contents.emplace_back(arrays[name], tensor);
  write_whole_file(group, path, start, contents);
}

StoredTensors open_safetensors(const Group& group, const std::filesystem::path& path) {
  const std::string context = "cannot read " + path.string();
  std::string start;
  Index file_bytes = 0;
  std::unique_ptr<File> file;
  agree(group, [&] {
    file = std::make_unique<File>(path, File::Access::read);
    if (group.rank() != 0) return;
    file_bytes = file->size();
    start = explaining(context, [&] { return read_safetensors_start(*file); });
  });
  start = broadcast_text(group, std::move(start), 0);
  broadcast(group, std::span(&file_bytes, 1), 0);
  agree(group, [&] { require_shared(*file, path, file_bytes); });
  return StoredTensors(std::make_shared<SafetensorsSource>(
      path, std::move(file),
      explaining(context, [&] { return parse_safetensors_start(start, file_bytes); })));
}

}  // namespace shardmesh
