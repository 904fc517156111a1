#pragma once

#include <vector>

#include "shardmesh/tensor/tensor.hpp"

// Rearranging elements. Dimensions count from the end if they are negative. Collective and
// differentiable. But for `concatenate`, a result shares its operand's memory wherever it can.
namespace shardmesh {

/// The same elements in row-major order. One size may be -1, for whatever is left. A split of the
/// first of some merged or divided dimensions carries over, as from [batch, width] to
/// [batch, heads, depth] if the width is cut between heads; anything else moves first.
Tensor reshape(const Tensor& x, const Shape& shape);

/// Dimension d of the result is dimension `order[d]` of `x`. Never moves or copies.
Tensor permute(const Tensor& x, const std::vector<int>& order);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);

/// The indices `range` of one dimension. If that is split, the result is balanced anew.
Tensor slice(const Tensor& x, int dim, Range range);

/// One tensor for each index of a dimension, without that dimension, such as the queries, keys and
/// values of a fused projection. Its backward pass is cheaper than that of as many slices.
std::vector<Tensor> unbind(const Tensor& x, int dim);

/// Joins tensors of one type that differ only in the size of `dim`.
Tensor concatenate(const std::vector<Tensor>& parts, int dim);

}  // namespace shardmesh
