#pragma once

#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// Asks for the start of a row of a row-major matrix, if it has that row.
template <class Byte>
[[gnu::always_inline]] inline void prefetch_any_row(const BasicMatrix<Byte>& matrix, Index row) {
  constexpr Index line = 64, most = 1024;
  if (row >= matrix.rows) return;
  const std::byte* start = matrix.at(row, 0);
  const Index bytes = std::min(most, matrix.cols * size_of(matrix.dtype));
  for (Index offset = 0; offset < bytes; offset += line) __builtin_prefetch(start + offset, 0, 2);
}

/// The same for a walk row by row. The hardware's own prefetcher follows that in a dense matrix,
/// but not short runs that lie far apart.
template <class Byte>
[[gnu::always_inline]] inline void prefetch_row(const BasicMatrix<Byte>& matrix, Index row) {
  if (matrix.row_stride != matrix.cols) prefetch_any_row(matrix, row);
}

/// Asks for what lies two pages on, which may be past the array: a prefetch never faults. This
/// keeps a stream going where it is read in short bursts.
[[gnu::always_inline]] inline void prefetch_beyond(const void* address) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(address) + 8192;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved past its array.
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
}

/// How many rows ahead to prefetch.
inline constexpr Index prefetch_distance = 8;

}  // namespace shardmesh::kernels
