#include "shardmesh/ops/arithmetic.hpp"

#include <cmath>

#include "ops/graph.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "tensor/recording.hpp"

namespace shardmesh {
namespace {

Rule broadcast_rule(Binary f, const Tensor& a, const Tensor& b) {
  const int dims = std::max(a.shape().size(), b.shape().size());
  Rule rule{.name = std::string(to_string(f))};
  const auto add_term = [&](const Shape& own, const Shape& other) {
    for (int back = own.size(); back >= 1; --back) {
      const bool repeats =
          own[own.size() - back] == 1 && back <= other.size() && other[other.size() - back] != 1;
      rule.signature += repeats ? '_' : static_cast<char>('a' + dims - back);
    }
  };
  add_term(a.shape(), b.shape());
  rule.signature += ',';
  add_term(b.shape(), a.shape());
  rule.signature += "->";
  rule.signature += dim_letters(dims);
  if (f == Binary::add || f == Binary::subtract) rule.linearity = Linearity::together;
  if (f == Binary::multiply || f == Binary::divide) rule.linearity = Linearity::each;
  if (f == Binary::divide) rule.linear_operands = 1;
  return rule;
}

/// Sums `factor * values` over the dimensions along which an operand was repeated.
void add_reduced(Backward& backward, int input, const ConstView& values, double factor = 1) {
  const Tensor term = backward.fresh(input);
  Shape shape;
  while (shape.size() + term.shape().size() < values.shape.size()) shape.push_back(1);
  for (const Index size : term.tile().shape) shape.push_back(size);
  kernels::reduce(Combine::sum, values, reshaped(term.mutable_tile(), shape), factor);
}

/// Gives an operand the gradient that `write` computes in the shape of the result's tile.
void add_computed(Backward& backward, int input, FunctionRef<void(const View&)> write) {
  if (!backward.wants(input)) return;
  const Tensor& gradient = backward.gradient();
  if (backward.distribution(input).shape() == gradient.shape()) {
    return write(backward.fresh(input).mutable_tile());
  }
  const Scratch values(accumulator_of(gradient.dtype()), gradient.tile().shape);
  write(values.view);
  add_reduced(backward, input, values.view);
}

void differentiate_sum(Backward& backward, double second_sign) {
  const Tensor& gradient = backward.gradient();
  for (const int input : {0, 1}) {
    if (!backward.wants(input)) continue;
    const double sign = input == 0 ? 1 : second_sign;
    if (sign == 1 && backward.distribution(input).shape() == gradient.shape()) {
      backward.add(input, gradient);
    } else {
      add_reduced(backward, input, gradient.tile(), sign);
    }
  }
}

void differentiate(Backward& backward, Binary f, const Tensor& left, const Tensor& right) {
  using enum Binary;
  using kernels::binary;
  const ConstView gradient = backward.gradient().tile();
  const ConstView a = expanded(left.tile(), gradient.shape);
  const ConstView b = expanded(right.tile(), gradient.shape);
  const auto where = [&](Binary test, const ConstView& x, const ConstView& y, const View& to) {
    const Scratch chosen(DType::u8, to.shape);
    binary(test, x, y, chosen.view);
    binary(multiply, gradient, chosen.view, to);
  };
  add_computed(backward, 0, [&](const View& to) {
    if (f == multiply || f == divide) return binary(f, gradient, b, to);
    f == max ? where(less_equal, b, a, to) : where(less_equal, a, b, to);
  });
  add_computed(backward, 1, [&](const View& to) {
    if (f == multiply) return binary(multiply, gradient, a, to);
    if (f != divide) return f == max ? where(less, a, b, to) : where(less, b, a, to);
    binary(divide, a, b, to);
    binary(divide, to, b, to);
    binary(multiply, to, gradient, to);
    kernels::scale(to, -1);
  });
}

Tensor apply_as(DType dtype, Binary f, const Tensor& a, const Tensor& b) {
  const bool compares = f >= Binary::equal;
  if (f == Binary::divide && !is_floating(dtype)) dtype = DType::f32;
  Call call(broadcast_rule(f, a, b), {a, b});
  const Tensor result = call.result(compares ? DType::u8 : dtype);
  const View& tile = result.mutable_tile();
  kernels::binary(f, expanded(call.input(0).tile(), tile.shape),
                  expanded(call.input(1).tile(), tile.shape), tile);
  if (compares || !call.records()) return call.finish(result);
  if (f == Binary::add || f == Binary::subtract) {
    return call.finish(result, [sign = f == Binary::add ? 1 : -1](Backward& backward) {
      differentiate_sum(backward, sign);
    });
  }
  return call.finish(result, [f, left = call.input(0), right = call.input(1)](Backward& backward) {
    differentiate(backward, f, left, right);
  });
}

DType type_with(const Tensor& tensor, double number) {
  if (is_floating(tensor.dtype())) return tensor.dtype();
  return std::trunc(number) == number && std::abs(number) <= 0x1p53 ? DType::i64 : DType::f32;
}

/// A number as a tensor, in a type that loses nothing of it before the arithmetic.
Tensor constant(const Mesh& mesh, double number, DType result) {
  thread_local std::optional<Distribution> scalar;
  if (!scalar || scalar->mesh() != mesh.shape()) scalar.emplace(mesh.shape(), Shape{}, Layout{});
  Tensor tensor(mesh, *scalar, is_floating(result) ? accumulator_of(result) : DType::i64);
  kernels::fill(tensor.mutable_tile(), number);
  return tensor;
}

}  // namespace

Tensor apply(Binary f, const Tensor& a, const Tensor& b) {
  return apply_as(std::min(a.dtype(), b.dtype()), f, a, b);
}

Tensor apply(Binary f, const Tensor& a, double b) {
  const DType dtype = type_with(a, b);
  return apply_as(dtype, f, a, constant(a.mesh(), b, dtype));
}

Tensor apply(Binary f, double a, const Tensor& b) {
  const DType dtype = type_with(b, a);
  return apply_as(dtype, f, constant(b.mesh(), a, dtype), b);
}

Tensor apply(Unary f, const Tensor& x) {
  require_floating(to_string(f), x);
  Call call(
      elementwise_rule(to_string(f), x, f == Unary::negate ? Linearity::each : Linearity::none),
      {x});
  const Tensor y = call.result(x.dtype());
  kernels::unary(f, call.input().tile(), y.mutable_tile());
  const Tensor& saved = kernels::slope_follows_result(f) ? y : call.input();
  return call.finish(y, [f, saved](Backward& backward) {
    const Tensor term = backward.fresh_or(0, backward.gradient());
    kernels::unary_backward(f, saved.tile(), backward.gradient().tile(), term.mutable_tile());
  });
}

Tensor apply(Activation f, const Tensor& x) {
  require_floating(to_string(f), x);
  Call call(elementwise_rule(to_string(f), x), {x});
  const Tensor input = fit_for_rows(call.input()), y = call.result(x.dtype());
  kernels::activate(f, rows_of(input.tile()), rows_of(y.mutable_tile()));
  // What follows saves the result anyway.
  return call.finish(y, [f, saved = f == Activation::relu ? y : input](Backward& backward) {
    const Tensor term = backward.fresh_or(0, backward.gradient());
    kernels::activate_backward(f, rows_of(saved.tile()),
                               rows_of(fit_for_rows(backward.gradient()).tile()),
                               rows_of(term.mutable_tile()));
  });
}

Tensor gated(Activation f, const Tensor& gate, const Tensor& value) {
  const Tensor operands[] = {gate, value};
  require_floating("gated", operands);
  const std::string letters = dim_letters(gate.shape().size());
  Call call({"gated", letters + "," + letters + "->" + letters}, operands);
  const Tensor gates = fit_for_rows(call.input(0)), values = fit_for_rows(call.input(1));
  const Tensor y = call.result(std::min(gate.dtype(), value.dtype()));
  kernels::activate_gated(f, rows_of(gates.tile()), rows_of(values.tile()),
                          rows_of(y.mutable_tile()));
  return call.finish(y, [f, gates, values](Backward& backward) {
    kernels::activate_gated_backward(f, rows_of(gates.tile()), rows_of(values.tile()),
                                     rows_of(fit_for_rows(backward.gradient()).tile()),
                                     rows_of(backward.fresh(0).mutable_tile()),
                                     rows_of(backward.fresh(1).mutable_tile()));
  });
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return autograd::unchanged(x);
  // Rounding the terms of a sum is not rounding the sum.
  const bool exact = is_floating(x.dtype()) && dtype < x.dtype();
  Call call(elementwise_rule("cast", x, exact ? Linearity::each : Linearity::none), {x});
  const Tensor y = call.result(dtype);
  kernels::copy(call.input().tile(), y.mutable_tile());
  Tensor result = call.finish(y, [](Backward& backward) {
    const auto [term, has_values] = backward.target(0);
    kernels::axpby(1, backward.gradient().tile(), has_values ? 1 : 0, term.mutable_tile());
  });
  // A gradient's terms lose nothing on their way back to a wider type.
  if (result.history()) autograd::slot_of(result)->node->passes_sums = x.dtype() < dtype;
  return result;
}

}  // namespace shardmesh
