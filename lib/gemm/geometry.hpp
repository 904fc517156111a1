#pragma once

#include <array>
#include <vector>

#include "shardmesh/gemm/planner.hpp"

namespace shardmesh::gemm_detail {

/// The matrices and dimensions of C[M, N] = A[M, K] B[K, N].
enum Operand : std::uint8_t { A, B, C };
enum Dim : std::uint8_t { M, N, K };

/// A GeMM problem in terms of M, N and K, whichever way its matrices are stored.
class Geometry {
 public:
  /// Throws if the matrices do not make a product.
  Geometry(GemmProblem problem, const GemmOptions& options);

  const GemmProblem& problem() const { return problem_; }
  const MeshShape& mesh() const { return problem_.c.distribution.mesh(); }
  Index size(Dim dim) const {
    return stored(dim == K ? A : C).shape()[stored_dim(dim == K ? A : C, dim)];
  }

  const Distribution& stored(Operand operand) const { return spec(operand).distribution; }
  bool transposed(Operand operand) const { return transposed_[operand]; }
  /// Where a dimension of the product is in the stored matrix: 0 for rows, 1 for columns.
  int stored_dim(Operand operand, Dim dim) const {
    return (dim == (operand == B ? K : M)) == transposed(operand) ? 1 : 0;
  }
  std::span<const int> axes(Operand operand, Dim dim) const {
    return stored(operand).axes(stored_dim(operand, dim));
  }
  int parts(Operand operand, Dim dim) const { return mesh().extent(axes(operand, dim)); }
  Range part(Operand operand, Dim dim, int index) const {
    return stored(operand).part(stored_dim(operand, dim), index);
  }
  /// What a rank holds of one dimension of a matrix.
  Range range(Operand operand, Dim dim, int rank) const {
    return tiles_[rank][operand][stored_dim(operand, dim)];
  }
  Index tile_bytes(Operand operand, int rank) const {
    return tiles_[rank][operand][0].size() * tiles_[rank][operand][1].size() *
           size_of(dtype(operand));
  }

  DType dtype(Operand operand) const { return spec(operand).dtype; }
  DType precision() const { return precision_; }
  /// The type in which a matrix's panels are held and sent; for C, that of partial sums.
  DType panel_type(Operand operand) const {
    return operand == C ? accumulator_of(precision_) : std::max(precision_, dtype(operand));
  }

 private:
  const MatrixSpec& spec(Operand operand) const {
    return operand == A ? problem_.a : operand == B ? problem_.b : problem_.c;
  }

  GemmProblem problem_;
  std::array<bool, 3> transposed_;
  DType precision_;
  std::vector<std::array<std::array<Range, 2>, 3>> tiles_;
};

/// Throws unless the two are floating-point matrices with one inner size and no pending sum.
void require_factors(const MatrixSpec& a, const MatrixSpec& b, const GemmOptions& options);

}  // namespace shardmesh::gemm_detail
