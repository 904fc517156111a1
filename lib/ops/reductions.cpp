#include "shardmesh/ops/reductions.hpp"

#include <cmath>
#include <numeric>

#include "ops/tiles.hpp"
#include "shardmesh/kernels/elementwise.hpp"
#include "shardmesh/kernels/reduce.hpp"

namespace shardmesh {
namespace {

/// Which dimensions an operation reduces.
struct Reduced {
  Reduced(std::string_view name, const Tensor& x, const std::vector<int>& named, bool keep_dims)
      : rule{.name = std::string(name)} {
    const std::string letters = dim_letters(x.shape().size());
    dims.resize(named.empty() ? letters.size() : 0);
    std::iota(dims.begin(), dims.end(), 0);
    for (const int dim : named) dims.push_back(dim_index(name, x, dim));
    std::string result = letters;
    for (const int dim : dims) {
      if (std::exchange(result[dim], '_') == '_') refuse(name, {x}, "a dimension is named twice");
      count *= x.shape()[dim];
    }
    if (!keep_dims) std::erase(result, '_');
    rule.signature = letters + "->" + result;
  }

  Rule rule;
  std::vector<int> dims;
  Index count = 1;
};

/// The shape of a tile, with 1 for the reduced dimensions.
Shape kept_shape(Shape shape, const std::vector<int>& dims) {
  for (const int dim : dims) shape[dim] = 1;
  return shape;
}

Tensor add_up(const Tensor& x, Reduced reduced, DType dtype, double factor) {
  reduced.rule.linearity = Linearity::each;
  Call call(reduced.rule, {x});
  const ConstView tile = call.input().tile();
  const Shape kept = kept_shape(tile.shape, reduced.dims);
  const Tensor y = call.result(dtype);
  kernels::reduce(Combine::sum, tile, reshaped(y.mutable_tile(), kept), factor);
  if (std::isinf(factor)) kernels::fill(y.mutable_tile(), NAN);  // The mean of nothing.
  return call.finish(y, [factor, kept, shape = tile.shape](Backward& backward) {
    const Tensor& gradient = backward.gradient();
    const Tensor scaled(gradient.mesh(), gradient.distribution(), gradient.dtype());
    kernels::axpby(factor, gradient.tile(), 0, scaled.mutable_tile());
    backward.add(0, scaled.view(scaled.mesh(), backward.distribution(0),
                                expanded(reshaped(scaled.tile(), kept), shape)));
  });
}

Tensor extreme(Combine how, const Tensor& x, const std::vector<int>& dims, bool keep_dims) {
  Reduced reduced(how == Combine::max ? "max" : "min", x, dims, keep_dims);
  if (reduced.count == 0) refuse(reduced.rule.name, {x}, "there is no element to choose");
  reduced.rule.combined = dim_letters(x.shape().size());
  Call call(reduced.rule, {x});
  const Tensor &input = call.input(), y = call.result(x.dtype());
  const Shape kept = kept_shape(input.tile().shape, reduced.dims);
  const Peers peers(input, reduced.dims);
  kernels::reduce(how, input.tile(), reshaped(y.mutable_tile(), kept));
  peers.all_reduce(y.mutable_tile(), how);
  return call.finish(y, [input, y, kept, peers](Backward& backward) {
    using enum kernels::Binary;
    const View chosen = backward.fresh(0).mutable_tile();
    kernels::binary(equal, input.tile(), expanded(reshaped(y.tile(), kept), chosen.shape), chosen);
    const Scratch shares(accumulator_of(y.dtype()), kept);
    kernels::reduce(Combine::sum, chosen, shares.view);
    peers.all_reduce(shares.view);
    kernels::binary(divide, reshaped(backward.gradient().tile(), kept), shares.view, shares.view);
    kernels::binary(multiply, chosen, expanded(shares.view, chosen.shape), chosen);
  });
}

}  // namespace

Tensor sum(const Tensor& x, const std::vector<int>& dims, bool keep_dims) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::i64;
  return add_up(x, {"sum", x, dims, keep_dims}, dtype, 1);
}

Tensor mean(const Tensor& x, const std::vector<int>& dims, bool keep_dims) {
  Reduced reduced("mean", x, dims, keep_dims);
  const double factor = 1 / static_cast<double>(reduced.count);
  return add_up(x, std::move(reduced), is_floating(x.dtype()) ? x.dtype() : DType::f32, factor);
}

Tensor max(const Tensor& x, const std::vector<int>& dims, bool keep_dims) {
  return extreme(Combine::max, x, dims, keep_dims);
}

Tensor min(const Tensor& x, const std::vector<int>& dims, bool keep_dims) {
  return extreme(Combine::min, x, dims, keep_dims);
}

}  // namespace shardmesh
