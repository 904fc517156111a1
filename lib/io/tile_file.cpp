#include "io/tile_file.hpp"

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "tensor/runs.hpp"

namespace shardmesh {
namespace {

constexpr Index batch_bytes = Index{4} << 20;

/// A Fortran array is a C array with its dimensions reversed.
Dims in_file_order(Dims dims, ElementOrder order) {
  if (order == ElementOrder::fortran && !dims.empty())
    std::reverse(&dims[0], &dims[0] + dims.size());
  return dims;
}

/// Calls `move(tile, elements, buffer, for_each_extent)` for each batch of the tile's elements.
/// `for_each_extent(access)` calls `access(offset, bytes)` for each piece of the batch in the file.
template <class Byte, class Move>
void in_batches(const StoredArray& array, const Box& box, const BasicView<Byte>& tile,
                const Move& move) {
  const auto ordered = [&](const Dims& dims) { return in_file_order(dims, array.order); };
  const BasicView<Byte> view(tile.data, tile.dtype, ordered(tile.shape), ordered(tile.strides));
  const Index element = size_of(array.dtype), batch = std::min(view.size(), batch_bytes / element);
  const Buffer buffer(batch * element);
  for (Index begin = 0; begin < view.size(); begin += batch) {
    const Range elements{begin, std::min(begin + batch, view.size())};
    move(view, elements, buffer.data(), [&](const auto& access) {
      for_each_run(
          ordered(array.shape), {ordered(box.origin), ordered(box.shape)}, elements,
          [&](Range run, Index position) {
            access(array.data_offset + position * element,
                   std::span(buffer.data() + (run.begin - begin) * element, run.size() * element));
          });
    });
  }
}

}  // namespace

void read_tile(FunctionRef<void(Index, std::span<std::byte>)> read_at, const StoredArray& array,
               const Box& box, const View& tile) {
  in_batches(array, box, tile,
             [&](const View& view, Range elements, std::byte* buffer, auto for_each_extent) {
               for_each_extent(read_at);
               kernels::unpack(buffer, array.dtype, view, elements, kernels::Combine::replace);
             });
}

void write_tile(FunctionRef<void(Index, std::span<const std::byte>)> write_at,
                const StoredArray& array, const Box& box, const ConstView& tile) {
  in_batches(array, box, tile,
             [&](const ConstView& view, Range elements, std::byte* buffer, auto for_each_extent) {
               kernels::pack(view, elements, array.dtype, buffer);
               for_each_extent(write_at);
             });
}

}  // namespace shardmesh
