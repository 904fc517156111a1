#include "shardmesh/kernels/gemm.hpp"

#include "core/fail.hpp"
#include "kernels/gemm_backends.hpp"
#include "kernels/matrix_update.hpp"
#include "kernels/onednn.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/copy.hpp"

namespace shardmesh::kernels {
namespace {

constexpr Index staged_side = 1024;

/// The precision that the packed kernel would compute in, if this machine has one.
std::optional<DType> packed_precision(DType precision) {
  if (precision == DType::f64) return std::nullopt;
  for (const DType candidate : {precision, DType::f32}) {
    if (!onednn::packed_kernel(candidate).empty()) return candidate;
  }
  return std::nullopt;
}

/// Sums a block of `c` at a time in a buffer, and only then rounds it or shows it to the epilogue.
void staged_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
                 const GemmOptions& options) {
  const DType sum_type = accumulator_of(precision);
  const Tiling row_blocks(c.rows, staged_side, 64), col_blocks(c.cols, staged_side, 64);
  const Buffer buffer(row_blocks[0].size() * col_blocks[0].size() * size_of(sum_type));
  for (Index block = 0; block < row_blocks.count() * col_blocks.count(); ++block) {
    const Range rows = row_blocks[block / col_blocks.count()];
    const Range cols = col_blocks[block % col_blocks.count()];
    const Matrix sums = buffer.matrix(sum_type, rows.size(), cols.size());
    gemm(a.row_block(rows), b.col_block(cols), sums, {.precision = precision});
    parallel_ranges(rows.size(), 64, [&](Range run) {
      if (options.epilogue)
        options.epilogue(sums.row_block(run), rows.begin + run.begin, cols.begin);
      update_matrix(sums.row_block(run), c.block(rows, cols).row_block(run),
                    {options.alpha, options.beta});
    });
  }
}

}  // namespace

void gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, const GemmOptions& options) {
  if (a.cols != b.rows || a.rows != c.rows || b.cols != c.cols) {
    fail("gemm: cannot multiply {} x {} by {} x {} into {} x {}", a.rows, a.cols, b.rows, b.cols,
         c.rows, c.cols);
  }
  const DType precision = options.precision.value_or(std::min(a.dtype, b.dtype));
  for (const DType dtype : {a.dtype, b.dtype, c.dtype, precision}) {
    if (!is_floating(dtype)) fail("gemm: {} is not a floating-point type", to_string(dtype));
  }
  if (c.empty()) return;
  if (options.alpha == 0 || (a.cols == 0 && !options.epilogue)) return scale(c, options.beta);
  if (c.row_stride == 1 && c.col_stride > 1 && !options.epilogue) {
    return gemm(b.transposed(), a.transposed(), c.transposed(), options);
  }
  if (a.cols > 0 && is_thin(a, b, precision)) return thin_gemm(a, b, c, options);

  const std::optional<DType> packed = packed_precision(precision);
  const bool needs_whole_sums = options.epilogue || c.dtype == DType::bf16;
  if (a.cols == 0 || (packed && needs_whole_sums && a.cols > packed_depth_limit(*packed))) {
    staged_gemm(a, b, c, precision, options);
  } else if (packed) {
    packed_gemm(a, b, c, *packed, options);
  } else {
    blas_gemm(a, b, c, accumulator_of(precision), options);
  }
}

Index gemm_scratch_bytes(Index m, Index n, Index k, DType precision, DType output, int threads) {
  if (m == 0 || n == 0 || k == 0) return 0;
  const Index blas = blas_scratch_bytes(m, n, k, accumulator_of(precision), threads);
  if (precision == DType::f64) return blas;
  // Whichever kernel the machine has: bf16 may be widened.
  const Index packed = std::max(packed_scratch_bytes(m, n, k, precision, threads),
                                packed_scratch_bytes(m, n, k, DType::f32, threads));
  const bool staged = output == DType::bf16 && k > packed_depth_limit(DType::f32);
  const Index sums = staged ? std::min(m, staged_side) * std::min(n, staged_side) * 4 : 0;
  return std::max(blas, packed + sums);
}

GemmKernel gemm_kernel(DType precision) {
  // Two 512-bit fused multiply-add units at about 4 GHz; bf16 does two products a lane.
  constexpr double packed_f32_flops = 260e9;
  GemmKernel kernel = blas_kernel(accumulator_of(precision));
  const std::optional<DType> packed = packed_precision(precision);
  if (packed) {
    kernel.name = onednn::packed_kernel(*packed);
    kernel.nominal_flops = packed_f32_flops * 4 / size_of(*packed);
  }
  if (precision == DType::bf16 && packed != precision) kernel.name += ", widened to f32";
  return kernel;
}

}  // namespace shardmesh::kernels
