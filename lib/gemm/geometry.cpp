#include "gemm/geometry.hpp"

#include "core/fail.hpp"

namespace shardmesh::gemm_detail {
namespace {

void require_matrix(char name, const MatrixSpec& matrix) {
  const auto refuse = [&](std::string_view fault) {
    fail("gemm: {} is {} {}, {}", name, to_string(matrix.dtype), to_string(matrix.distribution),
         fault);
  };
  if (matrix.distribution.shape().size() != 2) refuse("not a matrix");
  if (!is_floating(matrix.dtype)) refuse("not of a floating-point type");
  if (!matrix.distribution.pending_axes().empty()) refuse("with a pending sum");
}

Shape op_shape(const MatrixSpec& matrix, bool transposed) {
  const Shape& shape = matrix.distribution.shape();
  return transposed ? Shape{shape[1], shape[0]} : shape;
}

}  // namespace

void require_factors(const MatrixSpec& a, const MatrixSpec& b, const GemmOptions& options) {
  require_matrix('A', a);
  require_matrix('B', b);
  const Shape left = op_shape(a, options.transpose_a), right = op_shape(b, options.transpose_b);
  if (left[1] != right[0]) {
    fail("gemm: cannot multiply {}, {} x {}, by {}, {} x {}: the inner sizes {} and {} differ",
         options.transpose_a ? "A transposed" : "A", left[0], left[1],
         options.transpose_b ? "B transposed" : "B", right[0], right[1], left[1], right[0]);
  }
}

Geometry::Geometry(GemmProblem problem, const GemmOptions& options)
    : problem_(std::move(problem)),
      transposed_{options.transpose_a, options.transpose_b, false},
      precision_(options.precision.value_or(std::min(dtype(A), dtype(B)))) {
  require_factors(problem_.a, problem_.b, options);
  require_matrix('C', problem_.c);
  const Shape product{op_shape(problem_.a, transposed(A))[0],
                      op_shape(problem_.b, transposed(B))[1]};
  if (product != stored(C).shape()) {
    fail("gemm: the product is {} x {}, but C is {} x {}", product[0], product[1],
         stored(C).shape()[0], stored(C).shape()[1]);
  }
  if (stored(A).mesh() != mesh() || stored(B).mesh() != mesh()) {
    fail("gemm: A, B and C are on different meshes");
  }
  if (!is_floating(precision_))
    fail("gemm: {} is no precision to multiply in", to_string(precision_));

  tiles_.resize(mesh().size());
  for (int rank = 0; rank < mesh().size(); ++rank) {
    for (const Operand operand : {A, B, C}) {
      tiles_[rank][operand] = {stored(operand).range(0, rank), stored(operand).range(1, rank)};
    }
  }
}

}  // namespace shardmesh::gemm_detail
