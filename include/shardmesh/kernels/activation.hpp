#pragma once

#include <string_view>

#include "shardmesh/core/view.hpp"

// The matrices of one call have one shape, and any strides and floating-point types; otherwise it
// throws. Arithmetic is in f32, or in f64 if any of them is. An output may be the very same matrix
// as an input, but must not overlap one otherwise. NaN stays NaN.
namespace shardmesh::kernels {

/// `gelu` is the tanh form. SwiGLU is `silu`, gated.
enum class Activation : std::uint8_t { relu, gelu, silu };

/// The enumerator's name.
std::string_view to_string(Activation activation);

/// `y = f(x)`.
void activate(Activation f, const ConstMatrix& x, const Matrix& y);

/// `x_gradient = f'(x) * y_gradient`. For `relu`, `y` serves as well as `x`.
void activate_backward(Activation f, const ConstMatrix& x, const ConstMatrix& y_gradient,
                       const Matrix& x_gradient);

/// `y = f(gate) * value`.
void activate_gated(Activation f, const ConstMatrix& gate, const ConstMatrix& value,
                    const Matrix& y);

/// The gradients of both inputs of `activate_gated`.
void activate_gated_backward(Activation f, const ConstMatrix& gate, const ConstMatrix& value,
                             const ConstMatrix& y_gradient, const Matrix& gate_gradient,
                             const Matrix& value_gradient);

}  // namespace shardmesh::kernels
