#pragma once

#include <vector>

#include "shardmesh/tensor/tensor.hpp"

// Along dimensions, which count from the end if they are negative. Collective and differentiable.
namespace shardmesh {

/// Over `dims`, or over all if none is given; with `keep_dims` they stay, with size 1. Along a
/// split dimension nothing moves, and the result is a pending sum. Integers sum in i64.
Tensor sum(const Tensor& x, const std::vector<int>& dims = {}, bool keep_dims = false);
/// As `sum`. Integers give f32, and no elements NaN.
Tensor mean(const Tensor& x, const std::vector<int>& dims = {}, bool keep_dims = false);

/// NaN wins, and ties share the gradient equally. Throws if there is nothing to choose from.
Tensor max(const Tensor& x, const std::vector<int>& dims = {}, bool keep_dims = false);
Tensor min(const Tensor& x, const std::vector<int>& dims = {}, bool keep_dims = false);

/// Each element plus all before it. Along a split dimension only the parts' totals move.
Tensor cumsum(const Tensor& x, int dim);

struct TopValues {
  Tensor values;
  Tensor indices;  ///< i64.
};

/// The `k` greatest in falling order: NaN first, and the lower index among equals. Along a split
/// dimension only each part's `k` greatest move.
TopValues top_k(const Tensor& x, Index k, int dim = -1);

}  // namespace shardmesh
