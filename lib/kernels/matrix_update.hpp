#pragma once

#include "shardmesh/kernels/copy.hpp"

namespace shardmesh::kernels {

/// `to = alpha * from + beta * to`, or the larger or smaller of the two.
struct Update {
  enum class Kind : std::uint8_t { linear, max, min };
  double alpha = 1;
  double beta = 0;
  Kind kind = Kind::linear;

  bool is_copy() const { return kind == Kind::linear && alpha == 1 && beta == 0; }
};

/// Applies `update` between two matrices of one shape and any types and strides, on this thread.
/// They may be the very same matrix, but must not overlap otherwise.
void update_matrix(ConstMatrix from, Matrix to, const Update& update = {});

}  // namespace shardmesh::kernels
