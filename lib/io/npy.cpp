#include "shardmesh/io/npy.hpp"

#include "core/fail.hpp"
#include "io/whole_file.hpp"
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
    const File file(path, File::Access::read);
    require_shared(file, path,
                   header.data_offset + element_count(header.shape) * size_of(header.dtype));
    read_own_tile(file, header, *tensor);
  });
  return *tensor;
}

void save_npy(const Tensor& tensor, const std::filesystem::path& path, ElementOrder order) {
  const Group& group = tensor.mesh().group();
  require_storable(group, path, {{path.string(), tensor}});
  const DType dtype = accumulator_of(tensor.dtype());
  const std::string start = encode_npy_header(dtype, tensor.shape(), order);
  write_whole_file(group, path, start,
                   {{{dtype, tensor.shape(), order, std::ssize(start)}, tensor}});
}

}  // namespace shardmesh
