#pragma once

#include "shardmesh/core/random.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// Which elements are dropped depends only on `key` and their row-major index in the whole tensor.
struct Dropout {
  double rate = 0;  ///< From 0 to 1.
  RandomKey key{0};
  Shape whole;  ///< The shape of the whole tensor.
  Dims origin;  ///< Where this part of it begins.
};

/// `y = 0` with probability `rate`, and otherwise `x / (1 - rate)`. The same call on a gradient is
/// the backward pass. The views have one shape, and any strides and floating-point types; otherwise
/// it throws. They may be the very same view.
void drop(const Dropout& dropout, const ConstView& x, const View& y);

}  // namespace shardmesh::kernels
