#pragma once

#include "shardmesh/core/view.hpp"

// The vector code around the products of attention, and of products too thin to pack. Rows are
// dense. Scores, and every array that is passed as bytes, are in the type of the lanes.
namespace shardmesh::kernels {

/// One step of a softmax whose rows arrive in pieces. Each array has one value a row.
struct RunningSoftmax {
  std::byte* largest;     ///< Of the scaled scores so far.
  std::byte* sum;         ///< Of the weights so far.
  std::byte* correction;  ///< Written: what earlier weights must be multiplied by.
};

/// `weights = exp(scale * scores + bias - largest)` in the first `min(count, first_seen + row)`
/// columns of each row, and 0 in the others. `bias` has one value a column.
void weigh_scores(const ConstMatrix& scores, double scale, const std::byte* bias, Index count,
                  Index first_seen, const RunningSoftmax& state, const Matrix& weights);

/// For tiles with a row for each key and a column for each query, of a width in whole vectors.
struct TransposedTiles {
  ConstMatrix scores;
  ConstMatrix weight_gradients;
  Matrix weights;          ///< Written.
  Matrix score_gradients;  ///< Written, without the scale.
};

/// Row `r` is seen by the columns from `first_seer + r`, unless its `bias` is not 0. `log_sums` and
/// `offsets`, each query's output times its gradient, have one value a column.
void weigh_scores_backward(const TransposedTiles& tiles, double scale, const std::byte* bias,
                           Index first_seer, const std::byte* log_sums, const std::byte* offsets);

/// Multiplies each row by its own factor. `to` may be `from`.
void scale_rows(const ConstMatrix& from, const std::byte* factors, const Matrix& to);

/// The dot product of each row of `a` with that of `b`.
void row_dots(const ConstMatrix& a, const ConstMatrix& b, std::byte* dots);

/// Adds each row of `values`, times its weight, to the row `sum`.
void add_weighted_rows(const ConstMatrix& values, const std::byte* weights, std::byte* sum);

}  // namespace shardmesh::kernels
