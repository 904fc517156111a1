#pragma once

#include "shardmesh/kernels/activation.hpp"
#include "shardmesh/kernels/elementwise.hpp"
#include "shardmesh/tensor/tensor.hpp"

// Element by element. Like every operation, these are collective, take any layouts on one mesh, are
// differentiable, and throw on every rank if the operands do not fit. Shapes broadcast as in NumPy.
// Two tensors give the wider type, where any floating-point type is wider than any integer.
namespace shardmesh {

using kernels::Activation;
using kernels::Binary;
using kernels::Unary;

/// Comparisons give u8, and a division of integers f32. A tie of `max` or `min` counts for `a`.
Tensor apply(Binary f, const Tensor& a, const Tensor& b);
/// A number keeps a floating-point tensor's type. With integers it gives i64, or f32 if a fraction.
Tensor apply(Binary f, const Tensor& a, double b);
Tensor apply(Binary f, double a, const Tensor& b);
/// For a floating-point tensor.
Tensor apply(Unary f, const Tensor& x);
Tensor apply(Activation f, const Tensor& x);

/// `f(gate) * value` in one pass, for equal shapes. With `silu` it is SwiGLU.
Tensor gated(Activation f, const Tensor& gate, const Tensor& value);

/// `x` itself if it has that type.
Tensor cast(const Tensor& x, DType dtype);

/// Two tensors, or a tensor and a number.
template <class A, class B>
concept Operands = (std::same_as<A, Tensor> || std::same_as<B, Tensor>) &&
                   requires(const A& a, const B& b) { shardmesh::apply(Binary::add, a, b); };

template <class A, class B>
  requires Operands<A, B>
Tensor operator+(const A& a, const B& b) {
  return shardmesh::apply(Binary::add, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor operator-(const A& a, const B& b) {
  return shardmesh::apply(Binary::subtract, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor operator*(const A& a, const B& b) {
  return shardmesh::apply(Binary::multiply, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor operator/(const A& a, const B& b) {
  return shardmesh::apply(Binary::divide, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor maximum(const A& a, const B& b) {
  return shardmesh::apply(Binary::max, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor minimum(const A& a, const B& b) {
  return shardmesh::apply(Binary::min, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor equal(const A& a, const B& b) {
  return shardmesh::apply(Binary::equal, a, b);
}
template <class A, class B>
  requires Operands<A, B>
Tensor less(const A& a, const B& b) {
  return shardmesh::apply(Binary::less, a, b);
}

inline Tensor operator-(const Tensor& x) { return apply(Unary::negate, x); }
inline Tensor abs(const Tensor& x) { return apply(Unary::abs, x); }
inline Tensor square(const Tensor& x) { return apply(Unary::square, x); }
inline Tensor sqrt(const Tensor& x) { return apply(Unary::sqrt, x); }
inline Tensor rsqrt(const Tensor& x) { return apply(Unary::rsqrt, x); }
inline Tensor exp(const Tensor& x) { return apply(Unary::exp, x); }
inline Tensor log(const Tensor& x) { return apply(Unary::log, x); }
inline Tensor tanh(const Tensor& x) { return apply(Unary::tanh, x); }
inline Tensor sigmoid(const Tensor& x) { return apply(Unary::sigmoid, x); }
inline Tensor relu(const Tensor& x) { return apply(Activation::relu, x); }
/// The tanh form.
inline Tensor gelu(const Tensor& x) { return apply(Activation::gelu, x); }
inline Tensor silu(const Tensor& x) { return apply(Activation::silu, x); }

}  // namespace shardmesh
