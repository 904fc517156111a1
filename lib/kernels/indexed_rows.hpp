#pragma once

#include <span>

#include "shardmesh/core/view.hpp"

// Rows picked by index, which the caller knows to be in range. The matrices of a call have one
// width, and any strides and floating-point types.
namespace shardmesh::kernels {

/// Lists of weighted rows.
struct RowLists {
  /// List i has the terms from `offsets[i]` up to `offsets[i + 1]`. If empty, it is term i alone.
  std::span<const Index> offsets;
  std::span<const Index> rows;
  /// If empty, each is 1.
  std::span<const double> weights;

  Range terms(Index list) const {
    return offsets.empty() ? Range{list, list + 1} : Range{offsets[list], offsets[list + 1]};
  }
  double weight(Index term) const { return weights.empty() ? 1 : weights[term]; }
};

/// Sets row i of `to` to the sum of list `first + i` of the rows of `from`, rounded once.
void sum_rows(const ConstMatrix& from, const RowLists& lists, Index first, const Matrix& to);

/// Sets `dots[i]` to the dot product of row `picks[i]` of `picked` and row i of `each`.
void dot_rows(const ConstMatrix& picked, const Index* picks, const ConstMatrix& each, double* dots);

}  // namespace shardmesh::kernels
