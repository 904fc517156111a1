#pragma once

#include <optional>
#include <span>

#include "shardmesh/core/view.hpp"

// Softmax cross-entropy of each row of logits, whose columns may be only some of the classes. Each
// holder of columns calls `cross_entropy_partials`; `cross_entropy_losses` joins all of theirs.
// Matrices have any strides and floating-point types; sizes that do not match throw.
namespace shardmesh::kernels {

struct CrossEntropy {
  ConstView targets;      ///< One integer a row.
  Index classes = 0;      ///< In the whole vocabulary.
  Index first_class = 0;  ///< The class of the first column.
  Index ignored = -1;     ///< Rows with this target have no loss and no gradient.
  double smoothing = 0;   ///< The probability that is spread evenly over all classes.
};

/// Writes two values a row: log(sum(exp(logits))), and the sum of the logits weighted by their
/// target probabilities. Returns the first target that is neither a class nor `ignored`, if there
/// is one; every function here ignores such rows.
std::optional<Index> cross_entropy_partials(const CrossEntropy& loss, const ConstMatrix& logits,
                                            std::span<double> partials);

/// From every holder's `partials`, one after another, writes one value a row to `log_sums`, for the
/// backward pass, and to `losses`. Returns the number of rows that are not ignored.
Index cross_entropy_losses(const CrossEntropy& loss, std::span<const double> partials,
                           std::span<double> log_sums, const View& losses);

/// `logit_gradient = factor * loss_gradient * (softmax - target probabilities)`. `loss_gradient`
/// has one value a row, perhaps by a stride of 0. The output may be the very matrix `logits`.
void cross_entropy_backward(const CrossEntropy& loss, const ConstMatrix& logits,
                            std::span<const double> log_sums, const ConstView& loss_gradient,
                            double factor, const Matrix& logit_gradient);

}  // namespace shardmesh::kernels
