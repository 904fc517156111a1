#pragma once

#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// Writes the transpose of row-major `from` to row-major `to`, of the same type. Meant for blocks
/// that fit the first-level cache.
void transpose_block(const ConstMatrix& from, const Matrix& to);

}  // namespace shardmesh::kernels
