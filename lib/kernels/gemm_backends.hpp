#pragma once

#include "shardmesh/kernels/gemm.hpp"

// The ways to a local product. All take matrices that are not empty and whose sizes match.
namespace shardmesh::kernels {

/// The greatest depth that `packed_gemm` sums before it writes to `c`.
constexpr Index packed_depth_limit(DType precision) { return 8192 / size_of(precision); }

/// Packs tiles for oneDNN's kernel, which must exist for `precision`. Past `packed_depth_limit`,
/// `c` must be f32 and there must be no epilogue.
void packed_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
                 const GemmOptions& options);
Index packed_scratch_bytes(Index m, Index n, Index k, DType precision, int threads);

/// Whether `a` has so few rows, as in decoding, that `b` is best read once where it lies.
bool is_thin(const ConstMatrix& a, const ConstMatrix& b, DType precision);
void thin_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
               const GemmOptions& options);

/// Hands tiles to BLAS, in f32 or f64.
void blas_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
               const GemmOptions& options);
Index blas_scratch_bytes(Index m, Index n, Index k, DType precision, int threads);
GemmKernel blas_kernel(DType precision);

/// A dimension cut into tiles of nearly one size.
struct Tiling {
  Index extent;
  Index tile;

  /// Tiles of at most `most`, which is a multiple of `step`, as all tiles but the last are.
  Tiling(Index size, Index most, Index step)
      : extent(size), tile(round_up(ceil_div(size, ceil_div(size, most)), step)) {}
  Index count() const { return ceil_div(extent, tile); }
  Range operator[](Index index) const {
    return {index * tile, std::min(extent, (index + 1) * tile)};
  }
};

}  // namespace shardmesh::kernels
