#include "nn/adafactor.hpp"

#include <cmath>
#include <numeric>

#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

/// Keeps the roots' reciprocals finite where no gradient has ever arrived.
constexpr double least_square = 1e-30;

/// The mean of the squares of `scale * x` over `dims`, which stay with size 1. Collective.
Tensor mean_square(const Tensor& x, const std::vector<int>& dims, double scale = 1) {
  Shape shape = x.shape();
  Layout layout = x.layout();
  double factor = scale * scale;
  for (const int dim : dims) {
    factor /= static_cast<double>(std::exchange(shape[dim], 1));
    const Split split = std::exchange(layout.dims[dim], {});
    layout.pending.insert(layout.pending.end(), split.axes.begin(), split.axes.end());
  }
  const Tensor terms = empty(x.mesh(), shape, layout, accumulator_of(x.dtype()));
  kernels::reduce_squares(x.tile(), terms.mutable_tile(), factor);
  return reshard(terms, Layout(layout.dims));
}

double root_mean_square(const Tensor& x) {
  std::vector<int> dims(x.shape().size());
  std::iota(dims.begin(), dims.end(), 0);
  return std::sqrt(item(mean_square(x, dims)));
}

Tensor zeros_without(const Tensor& master, int dim) {
  Shape shape = master.shape();
  Layout layout = master.layout();
  shape[dim] = 1;
  layout.dims[dim] = {};
  return zeros(master.mesh(), shape, layout, master.dtype());
}

}  // namespace

NamedTensors adafactor_moments(const Tensor& master) {
  const int dims = master.shape().size();
  if (dims < 2) {
    return {{"squares", zeros(master.mesh(), master.shape(), master.layout(), master.dtype())}};
  }
  return {{"row_squares", zeros_without(master, dims - 1)},
          {"column_squares", zeros_without(master, dims - 2)}};
}

void adafactor(const Adafactor& method, const Update& update, const Tensor& gradient,
               const Tensor& master, const NamedTensors& moments) {
  const double fresh = std::pow(static_cast<double>(update.number), -method.decay_power);
  const auto blend = [&](const char* name, const std::vector<int>& dims) {
    const Tensor& moment = moments.at(name);
    kernels::axpby(fresh, mean_square(gradient, dims, update.gradient_scale).tile(), 1 - fresh,
                   moment.mutable_tile());
    return moment + least_square;
  };
  const Tensor direction = [&] {
    const int last = master.shape().size() - 1;
    if (last < 1) return gradient * (rsqrt(blend("squares", {})) * update.gradient_scale);
    const Tensor rows = blend("row_squares", {last});
    const Tensor row_factors = rsqrt(rows / mean(rows, {last - 1}, /*keep_dims=*/true));
    const Tensor by_rows = gradient * row_factors;
    return by_rows * (rsqrt(blend("column_squares", {last - 1})) * update.gradient_scale);
  }();
  const double size = std::max(method.least_scale, root_mean_square(master));
  const double excess = std::max(1.0, root_mean_square(direction) / method.update_clip);
  kernels::axpby(-update.rate * size / excess, reshard(direction, master.layout()).tile(),
                 1 - update.rate * update.weight_decay, master.mutable_tile());
}

}  // namespace shardmesh::nn
