#include "shardmesh/io/npy.hpp"

#include "core/fail.hpp"
#include "io/tile_file.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/tensor/create.hpp"

namespace shardmesh {

NpyHeader inspect_npy(const Group& group, const std::filesystem::path& path) {
  NpyHeader header;
  agree(group, [&] {
    if (group.rank() == 0) header = read_npy_header(path);
  });
  static_assert(std::is_trivially_copyable_v<NpyHeader>);
  broadcast(group, std::as_writable_bytes(std::span(&header, 1)), 0);
  return header;
}

Tensor load_npy(const Mesh& mesh, const std::filesystem::path& path, Layout layout,
                std::optional<DType> dtype) {
  if (!layout.pending.empty()) fail("load_npy: layout {} has a pending sum", to_string(layout));
  const NpyHeader header = inspect_npy(mesh.group(), path);
  std::optional<Tensor> tensor;
  agree(mesh.group(), [&] {
    tensor = empty(mesh, header.shape, std::move(layout), dtype.value_or(header.dtype));
    read_tile(File(path, File::Access::read), header, tensor->box(), tensor->mutable_tile());
  });
  return *tensor;
}

void save_npy(const Tensor& tensor, const std::filesystem::path& path, ElementOrder order) {
  if (!tensor.layout().pending.empty()) fail("save_npy: {} has a pending sum", to_string(tensor));
  const Group& group = tensor.mesh().group();
  const DType dtype = accumulator_of(tensor.dtype());
  const std::string start = encode_npy_header(dtype, tensor.shape(), order);

  std::optional<FileReplacement> replacement;
  agree(group, [&] {
    if (group.rank() == 0) replacement.emplace(path);
  });
  const std::string temporary =
      broadcast_text(group, replacement ? replacement->temporary().string() : "", 0);
  agree(group, [&] {
    if (tensor.mesh().shape().position(group.rank(), tensor.distribution().replica_axes()) > 0)
      return;
    const File file(temporary, File::Access::write, path);
    if (group.rank() == 0) file.write_at(0, std::as_bytes(std::span(start)));
    write_tile(file, {dtype, tensor.shape(), order, std::ssize(start)}, tensor.box(),
               tensor.tile());
    file.sync();
  });
  agree(group, [&] {
    if (replacement) replacement->commit();
  });
}

}  // namespace shardmesh
