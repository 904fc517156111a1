#pragma once

#include <span>

#include "shardmesh/core/view.hpp"

// Layer and RMS norm of each row. Operands have any strides and floating-point types; sizes that
// do not match throw. Arithmetic is in f64 if `x` is f64, and otherwise in f32.
//
// Whole rows need only `normalize` and `normalize_backward`. Where ranks hold different columns,
// each first calls `row_moments` (or `norm_gradient_sums`), and they add up the results.
namespace shardmesh::kernels {

struct Norm {
  bool centered = true;  ///< Layer norm subtracts the mean; RMS norm does not.
  double epsilon = 1e-5;
  ConstView weight;       ///< One value a column, or empty for ones.
  ConstView bias;         ///< One value a column, or empty for zeros.
  Index split_width = 0;  ///< The length of a whole row, if ranks share each row; otherwise 0.
};

/// Writes two values a row: its sum, and the sum of its squares.
void row_moments(const ConstMatrix& x, std::span<double> moments);

/// `y = (x - mean) / sqrt(variance + epsilon) * weight + bias`. With a `split_width` it reads the
/// `row_moments` of the whole rows; otherwise it writes them, for the backward pass.
void normalize(const Norm& norm, const ConstMatrix& x, std::span<double> moments, const Matrix& y);

/// Writes these columns' share of the two values a row that `normalize_backward` needs.
void norm_gradient_sums(const Norm& norm, const ConstMatrix& x, std::span<const double> moments,
                        const ConstMatrix& y_gradient, std::span<double> sums);

/// Where `normalize_backward` writes.
struct NormGradients {
  Matrix x;     ///< May be the very same matrix as `y_gradient`.
  View weight;  ///< Empty if not wanted.
  View bias;    ///< Empty if not wanted.
  /// Adds to `x` instead of replacing it, as where a residual connection joins.
  bool add_to_x = false;
};

/// `sums` is the total of `norm_gradient_sums` with a `split_width`, and otherwise unused.
void normalize_backward(const Norm& norm, const ConstMatrix& x, std::span<const double> moments,
                        const ConstMatrix& y_gradient, const NormGradients& gradients,
                        std::span<const double> sums = {});

}  // namespace shardmesh::kernels
