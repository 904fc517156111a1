#pragma once

#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// The type in which `running_sums` adds: f64, or i64 for integers.
constexpr DType running_type(DType dtype) { return is_floating(dtype) ? DType::f64 : DType::i64; }

/// Cumulative sums along the middle dimension of dense [outer, length, inner] views of one type,
/// from the end if `reverse`. `sums`, dense [outer, inner] of the `running_type`, holds where each
/// starts, and is left with the totals.
void running_sums(const ConstView& from, const View& to, const View& sums, bool reverse);

/// The `values.cols` greatest of each row in falling order, NaN first and the earlier among equals,
/// and their columns as i64. The rows have a column stride of 1, and `values` has their type.
void greatest_in_rows(const ConstMatrix& rows, const Matrix& values, const Matrix& columns);

}  // namespace shardmesh::kernels
