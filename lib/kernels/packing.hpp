#pragma once

#include "shardmesh/core/view.hpp"

// The forms in which oneDNN's matrix product takes its factors without copying them again.
namespace shardmesh::kernels {

/// The columns in one strip of a packed right factor.
inline constexpr Index strip_cols = 64;

/// The depth of a product, padded to whole 64-byte lines.
constexpr Index padded_depth(Index depth, DType precision) {
  return round_up(depth, 64 / size_of(precision));
}

/// Converts `a` into the top left of the dense row-major `packed`, and zeroes the rest.
void pack_left(const ConstMatrix& a, const Matrix& packed);

/// Converts `b` into strips of `strip_cols` columns and `padded_depth` rows, padded with zeros. In
/// bf16, each pair of rows is interleaved. oneDNN names these formats BA16a64b and BA16a64b2a.
void pack_right(const ConstMatrix& b, DType precision, std::byte* packed);

}  // namespace shardmesh::kernels
