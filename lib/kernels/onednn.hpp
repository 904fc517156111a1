#pragma once

#include <string>

#include "shardmesh/core/view.hpp"

// All that the library asks of oneDNN. Every call runs on the calling thread alone.
namespace shardmesh::kernels::onednn {

#ifdef SHARDMESH_ONEDNN
inline constexpr bool available = true;
#else
inline constexpr bool available = false;
#endif

/// The name of oneDNN's kernel for packed factors in f32 or bf16; empty if this CPU has none.
const std::string& packed_kernel(DType precision);

/// `product = left * right`, or `+=` if `accumulate`, on factors as in packing.hpp. `product` is
/// dense f32. Each new shape costs a compilation of about 0.2 ms.
void multiply_packed(const ConstMatrix& left, const std::byte* right, const Matrix& product,
                     bool accumulate);

/// Row-major sgemm, for a CPU that OpenBLAS does not recognise.
void sgemm(bool transpose_a, bool transpose_b, Index m, Index n, Index k, float alpha,
           const float* a, Index lda, const float* b, Index ldb, float beta, float* c, Index ldc);

}  // namespace shardmesh::kernels::onednn
