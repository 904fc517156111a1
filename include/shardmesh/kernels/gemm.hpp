#pragma once

#include <optional>
#include <string>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// Sees, and may change, a tile of the product while it is in cache. The tile is row-major, in the
/// accumulator type, and its first element is at (`row`, `col`). Called from several threads.
using Epilogue = FunctionRef<void(const Matrix& tile, Index row, Index col)>;

struct GemmOptions {
  double alpha = 1;
  double beta = 0;
  /// The type that the factors are rounded to as they are read; by default the wider of theirs.
  /// bf16 sums in f32, and is widened to f32 on a CPU without bf16 arithmetic.
  std::optional<DType> precision;
  /// Applied to `a * b`, before alpha and beta.
  Epilogue epilogue;
};

/// `c = alpha * a * b + beta * c` for floating-point matrices of any strides and types. `c` must
/// not overlap the factors, and is not read if beta is 0. Calls `make_progress` between tiles.
/// Inside a `parallel_for` it runs on the calling thread. Throws if the sizes do not match.
void gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
          const GemmOptions& options = {});

/// A bound on the scratch memory that `gemm` takes for an m x k by k x n product in `precision`,
/// into a `c` of type `output`. It is the same on every machine.
Index gemm_scratch_bytes(Index m, Index n, Index k, DType precision, DType output, int threads);

/// For planning: about how many bytes such a product copies besides its arithmetic, in packing and
/// in updating `c`. `dense_a` says that `a` is row-major, in `precision`, with no gaps.
double gemm_traffic_bytes(Index m, Index n, Index k, DType precision, bool dense_a, bool reads_c);

/// What multiplies matrices of one precision on this machine.
struct GemmKernel {
  std::string name;
  /// Says that OpenBLAS runs code for an older CPU than this one; empty if it does not.
  std::string warning;
  /// A typical rate of one core with this instruction set, for planning. Never measured.
  double nominal_flops = 0;
};

/// The kernel that `gemm` uses for `precision`.
GemmKernel gemm_kernel(DType precision);

}  // namespace shardmesh::kernels
