#pragma once

#include <string_view>

#include "shardmesh/core/view.hpp"

// The views of one call have one shape, and any types and strides; otherwise it throws. An input
// is broadcast by strides of 0. Arithmetic is in f32 if the output is f32 or bf16, and otherwise in
// f64. The output may be the very same view as an input, but must not overlap one otherwise.
namespace shardmesh::kernels {

/// `max` and `min` keep NaN. The comparisons give 1 or 0.
enum class Binary : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  max,
  min,
  equal,
  less,
  less_equal
};

enum class Unary : std::uint8_t { negate, abs, square, sqrt, rsqrt, exp, log, tanh, sigmoid };

/// The enumerator's name.
std::string_view to_string(Binary f);
std::string_view to_string(Unary f);

/// `result = f(a, b)`. Integers alone are computed exactly, as integers, except by `divide`, which
/// refuses an integer result.
void binary(Binary f, const ConstView& a, const ConstView& b, const View& result);

/// `y = f(x)`, for a floating-point `y`.
void unary(Unary f, const ConstView& x, const View& y);

/// True if `unary_backward` takes `y`; false if it takes `x`.
constexpr bool slope_follows_result(Unary f) { return f >= Unary::sqrt && f != Unary::log; }

/// `x_gradient = f'(x) * y_gradient`, where `saved` is as `slope_follows_result` says.
void unary_backward(Unary f, const ConstView& saved, const ConstView& y_gradient,
                    const View& x_gradient);

}  // namespace shardmesh::kernels
