#pragma once

#include "shardmesh/core/view.hpp"

// A router's passes over its logits. The matrices are row-major, all f32 or all f64, and each call
// runs on the calling thread.
namespace shardmesh::kernels {

/// Turns each row of logits into its softmax. For each row, writes its log-sum-exp, and the columns
/// of its `choices` largest logits, ties going to the lower. A row without a softmax (it holds NaN
/// or +inf, or only -inf) gives NaN throughout, and the first columns.
void softmax_and_choose(const Matrix& logits, int choices, std::int32_t* chosen, double* log_sums);

/// `gradients[i, j] = probabilities[i, j] * (scale * slopes[picks[i], j] + shifts[i])`.
void weigh_by_probabilities(const ConstMatrix& probabilities, double scale,
                            const ConstMatrix& slopes, const Index* picks, const double* shifts,
                            const Matrix& gradients);

}  // namespace shardmesh::kernels
