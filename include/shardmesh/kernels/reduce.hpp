#pragma once

#include "shardmesh/kernels/copy.hpp"

// Results depend on the shapes and strides, and never on the thread count. Sums are taken in short
// runs, so their error grows far slower than their length.
namespace shardmesh::kernels {

/// Combines `from` along each dimension in which `to` has size 1; elsewhere their sizes are equal,
/// or it throws. `how` is `sum`, `max` or `min`, which give 0, the least and the greatest value of
/// `to`'s type over no elements. The result is multiplied by `factor`, as for a mean, before it is
/// rounded. Any types and strides. A bias gradient is the sum from [rows, cols] to [1, cols].
void reduce(Combine how, const ConstView& from, const View& to, double factor = 1);

/// The same for the sum of the squares, and a floating-point `to`.
void reduce_squares(const ConstView& from, const View& to, double factor = 1);

/// The sum of the squares of all elements.
double sum_of_squares(const ConstView& values);

}  // namespace shardmesh::kernels
