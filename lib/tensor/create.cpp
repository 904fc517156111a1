#include "shardmesh/tensor/create.hpp"

#include "shardmesh/core/random.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "tensor/runs.hpp"

namespace shardmesh {
namespace {

/// Of the ranks that hold terms of a pending sum, the first takes the value and the rest zeros.
bool holds_value(const Tensor& tensor) {
  return tensor.mesh().shape().position(tensor.mesh().rank(),
                                        tensor.distribution().pending_axes()) == 0;
}

}  // namespace

Tensor full(const Mesh& mesh, const Shape& shape, Layout layout, double value, DType dtype) {
  Tensor tensor = empty(mesh, shape, std::move(layout), dtype);
  kernels::fill(tensor.mutable_tile(), holds_value(tensor) ? value : 0);
  return tensor;
}

Tensor generate(const Mesh& mesh, const Shape& shape, Layout layout,
                FunctionRef<double(Index)> value_at, DType dtype) {
  Tensor tensor = empty(mesh, shape, std::move(layout), dtype);
  const View& tile = tensor.mutable_tile();
  if (!holds_value(tensor)) {
    kernels::fill(tile, 0);
    return tensor;
  }
  const Box box = tensor.box();
  with_element_type(dtype, [&]<class T>(T) {
    T* const values = reinterpret_cast<T*>(tile.data);
    parallel_ranges(tile.size(), 16384, [&](Range task) {
      for_each_run(shape, box, task, [&](Range run, Index position) {
        for (Index at = run.begin; at < run.end; ++at)
          values[at] = static_cast<T>(value_at(position++));
      });
    });
  });
  return tensor;
}

Tensor randn(const Mesh& mesh, const Shape& shape, Layout layout, const RandomOptions& options) {
  const RandomKey key(options.seed);
  return generate(
      mesh, shape, std::move(layout), [&](Index at) { return options.scale * key.normal(at); },
      options.dtype);
}

Tensor uniform(const Mesh& mesh, const Shape& shape, Layout layout, const RandomOptions& options) {
  const RandomKey key(options.seed);
  return generate(
      mesh, shape, std::move(layout),
      [&](Index at) { return options.scale * (2 * key.uniform(at) - 1); }, options.dtype);
}

}  // namespace shardmesh
