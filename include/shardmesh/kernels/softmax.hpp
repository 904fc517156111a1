#pragma once

#include "shardmesh/core/view.hpp"

// Each row is one distribution. The matrices of one call have one shape, and any strides and
// floating-point types; otherwise it throws. Arithmetic is in f64 if the first is f64, and
// otherwise in f32. The output may be the very same matrix as an input.
namespace shardmesh::kernels {

/// `y = exp(x) / sum(exp(x))`. Minus infinity gives 0; a row of nothing else gives NaN.
void softmax(const ConstMatrix& x, const Matrix& y);
void softmax_backward(const ConstMatrix& y, const ConstMatrix& y_gradient,
                      const Matrix& x_gradient);

/// `y = x - log(sum(exp(x)))`.
void log_softmax(const ConstMatrix& x, const Matrix& y);
void log_softmax_backward(const ConstMatrix& y, const ConstMatrix& y_gradient,
                          const Matrix& x_gradient);

}  // namespace shardmesh::kernels
