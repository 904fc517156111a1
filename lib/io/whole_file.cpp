#include "io/whole_file.hpp"

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/file.hpp"
#include "tensor/faults.hpp"

namespace shardmesh {

void require_storable(std::string_view name, const Tensor& tensor, const Group& group) {
  if (!tensor.layout().pending.empty())
    fail("cannot save {}: {} has a pending sum", name, to_string(tensor));
  const Group& ranks = tensor.mesh().group();
  if (!ranks.same_communicator(group) || ranks.size() != group.size()) {
    fail("cannot save {}: its mesh is not over the ranks that are saving", name);
  }
}

void write_whole_file(const Group& group, const std::filesystem::path& path,
                      std::string_view header,
                      const std::vector<std::pair<StoredArray, Tensor>>& arrays) {
  for (const auto& [array, tensor] : arrays) raise_deferred_faults(tensor.mesh());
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

void read_own_tile(const std::filesystem::path& path, const StoredArray& array,
                   const Tensor& tensor) {
  const File file(path, File::Access::read);
  read_tile([&](Index offset, std::span<std::byte> bytes) { file.read_at(offset, bytes); }, array,
            tensor.box(), tensor.mutable_tile());
}

}  // namespace shardmesh
