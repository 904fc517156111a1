#pragma once

#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// Asks for the start of a row of a row-major matrix, if it has that row. The hardware's own
/// prefetcher does not follow short runs that lie far apart.
template <class Byte>
[[gnu::always_inline]] inline void prefetch_row(const BasicMatrix<Byte>& matrix, Index row) {
  constexpr Index line = 64, most = 1024;
  if (row >= matrix.rows || matrix.row_stride == matrix.cols) return;
  const std::byte* start = matrix.at(row, 0);
  const Index bytes = std::min(most, matrix.cols * size_of(matrix.dtype));
  for (Index offset = 0; offset < bytes; offset += line) __builtin_prefetch(start + offset, 0, 2);
}

/// How many rows ahead to prefetch.
inline constexpr Index prefetch_distance = 8;

}  // namespace shardmesh::kernels
