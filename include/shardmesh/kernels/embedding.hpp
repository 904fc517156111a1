#pragma once

#include <optional>

#include "shardmesh/core/view.hpp"

// Matrices have any strides and types; sizes that do not match throw.
namespace shardmesh::kernels {

/// Rows to look up in a table, of which this rank may hold only a run.
struct Lookup {
  ConstView indices;     ///< Integers of any shape, taken in row-major order.
  Index table_rows = 0;  ///< In the whole table.
  Index first_row = 0;   ///< Where the rows that are held here begin.
};

/// Copies the row that each index names from `held` to the next row of `output`, or writes zeros if
/// it is not held. Returns the first index that is outside the whole table, if there is one.
std::optional<Index> embed(const Lookup& lookup, const ConstMatrix& held, const Matrix& output);

/// Adds each row of `output_gradient` to the row of `held_gradient` that its index names, if that
/// is held. Rows with one index are summed in order, in f32 or f64, and rounded once.
void embed_backward(const Lookup& lookup, const ConstMatrix& output_gradient,
                    const Matrix& held_gradient);

}  // namespace shardmesh::kernels
