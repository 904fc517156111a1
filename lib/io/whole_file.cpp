#include "io/whole_file.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/random.hpp"
#include "tensor/faults.hpp"

namespace shardmesh {
namespace {

std::vector<int> sorted_members(const Group& group) {
  std::vector<int> members(group.size());
  for (int rank = 0; rank < group.size(); ++rank) members[rank] = group.comm_rank(rank);
  std::sort(members.begin(), members.end());
  return members;
}

bool same_members(const Group& a, const Group& b) {
  return a == b || (a.same_communicator(b) && sorted_members(a) == sorted_members(b));
}

}  // namespace

void require_storable(const Group& group, const std::filesystem::path& path,
                      const NamedTensors& tensors) {
  std::uint64_t identity = 0;
  const auto mix = [&](std::uint64_t value) { identity = mix_bits(identity + value + 1); };
  const auto mix_text = [&](std::string_view text) {
    for (const unsigned char byte : text) mix(byte);
  };
  mix_text(path.native());
  agree(group, [&] {
    for (const auto& [name, tensor] : tensors) {
      if (!tensor.layout().pending.empty())
        fail("cannot save {}: {} has a pending sum", name, to_string(tensor));
      if (!same_members(tensor.mesh().group(), group))
        fail("cannot save {}: its mesh is not over the ranks that are saving", name);
      mix_text(name);
      mix(tensor.distribution().hash());
      mix(static_cast<int>(tensor.dtype()));
    }
  });
  Index least[] = {static_cast<Index>(identity), ~static_cast<Index>(identity)};
  all_reduce(group, std::span(least), Combine::min);
  if (least[0] != ~least[1]) {
    fail(
        "cannot save {}: the ranks differ in the path, or in the tensors' names, types, shapes or "
        "layouts",
        broadcast_text(group, path.string(), 0));
  }
  for (const auto& [name, tensor] : tensors) raise_deferred_faults(tensor.mesh());
}

void write_whole_file(const Group& group, const std::filesystem::path& path,
                      std::string_view header,
                      const std::vector<std::pair<StoredArray, Tensor>>& arrays) {
  std::optional<FileReplacement> replacement;
  agree(group, [&] {
    if (group.rank() == 0) replacement.emplace(path);
  });
  const std::string temporary =
      broadcast_text(group, replacement ? replacement->temporary().string() : "", 0);
  agree(group, [&] {
    const File file(temporary, File::Access::write, path);
    const auto write_at = [&](Index offset, std::span<const std::byte> bytes) {
      file.write_at(offset, bytes);
    };
    if (group.rank() == 0) write_at(0, std::as_bytes(std::span(header)));
    for (const auto& [array, tensor] : arrays) {
      const Mesh& mesh = tensor.mesh();
      const bool is_first_copy =
          mesh.shape().position(mesh.rank(), tensor.distribution().replica_axes()) == 0;
      if (is_first_copy) write_tile(write_at, array, tensor.box(), tensor.tile());
    }
    file.sync();
  });
  agree(group, [&] {
    if (replacement) replacement->commit();
  });
}

void require_shared(const File& file, const std::filesystem::path& path, Index bytes) {
  if (file.size() == bytes) return;
  fail("cannot read {}: it has {} bytes here and {} on rank 0; all ranks must see the same file",
       path.string(), file.size(), bytes);
}

void read_own_tile(const File& file, const StoredArray& array, const Tensor& tensor) {
  read_tile([&](Index offset, std::span<std::byte> bytes) { file.read_at(offset, bytes); }, array,
            tensor.box(), tensor.mutable_tile());
}

}  // namespace shardmesh
