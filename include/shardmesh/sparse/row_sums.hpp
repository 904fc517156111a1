#pragma once

#include <span>
#include <vector>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh {

/// Some rows of a table whose other rows are 0.
struct RowSums {
  std::vector<Index> rows;  ///< Ascending, each once.
  Matrix values;            ///< One row for each, in `storage`. It is f32 if the input was bf16.
  Buffer storage;
};

/// Sums an embedding table's gradient, of which each rank has only some rows: row i of `values`
/// belongs to row `rows[i]` of the table. Rows may repeat and come in any order. Every rank gets
/// the same bits: `scale` times the sum, for each row that any rank has.
///
/// Collective. Throws on every rank if a row lies outside the table, or if the ranks disagree on
/// its shape or type.
RowSums sum_rows(const Group& group, Index table_rows, std::span<const Index> rows,
                 const ConstMatrix& values, double scale = 1);

}  // namespace shardmesh
