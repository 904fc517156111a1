#include "ops/tiles.hpp"
#include "shardmesh/kernels/norm.hpp"
#include "shardmesh/kernels/softmax.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"

namespace shardmesh {
namespace {

Tensor split_softmax(const Tensor& x, int dim, bool logarithm) {
  const Tensor wide = cast(x, accumulator_of(x.dtype()));
  const Tensor shifted = wide - max(detach(wide), {dim}, true), powers = exp(shifted);
  const Tensor total = sum(powers, {dim}, true);
  return cast(logarithm ? shifted - log(total) : powers / total, x.dtype());
}

Tensor softmax_along(const Tensor& x, int dim, bool logarithm) {
  const std::string_view name = logarithm ? "log_softmax" : "softmax";
  require_floating(name, x);
  dim = dim_index(name, x, dim);
  const int last = x.shape().size() - 1;
  const bool split = x.distribution().parts(dim) > 1;
  if ((split || dim != last) && x.shape()[dim] > 0) return split_softmax(x, dim, logarithm);

  Call call(elementwise_rule(name, x), {x});
  const Tensor y = call.result(x.dtype());
  (logarithm ? kernels::log_softmax : kernels::softmax)(rows_of(fit_for_rows(call.input()).tile()),
                                                        rows_of(y.mutable_tile()));
  return call.finish(y, [y, logarithm](Backward& backward) {
    const Tensor term = backward.fresh_or(0, backward.gradient());
    (logarithm ? kernels::log_softmax_backward : kernels::softmax_backward)(
        rows_of(y.tile()), rows_of(fit_for_rows(backward.gradient()).tile()),
        rows_of(term.mutable_tile()));
  });
}

/// A norm's forward pass, as its backward pass needs it.
struct SavedNorm {
  kernels::Norm norm;
  Tensor x;
  std::optional<Tensor> weight;  // Keeps `norm.weight` alive.
  int bias_input;                // Or -1.
  Peers peers;
  Scratch moments;

  void operator()(Backward& backward) const {
    const Tensor gradient = fit_for_rows(backward.gradient());
    const ConstMatrix rows = rows_of(x.tile()), gradients = rows_of(gradient.tile());
    const Scratch sums(DType::f64, {peers.size() > 1 ? moments.view.size() : 0});
    if (peers.size() > 1) {
      kernels::norm_gradient_sums(norm, rows, moments.as<double>(), gradients, sums.as<double>());
      peers.all_reduce(sums.view);
    }
    const auto [term, has_values] = backward.target(0, true);
    kernels::NormGradients to{.x = rows_of(term.mutable_tile()), .add_to_x = has_values};
    if (weight && backward.wants(1)) to.weight = backward.fresh(1).mutable_tile();
    if (bias_input >= 0 && backward.wants(bias_input)) {
      to.bias = backward.fresh(bias_input).mutable_tile();
    }
    kernels::normalize_backward(norm, rows, moments.as<double>(), gradients, to, sums.as<double>());
  }
};

Tensor normalize(std::string_view name, kernels::Norm norm, const Tensor& x,
                 const std::optional<Tensor>& weight, const std::optional<Tensor>& bias) {
  const int last = dim_index(name, x, -1);
  const std::string letters = dim_letters(last + 1);
  Rule rule{std::string(name), letters};
  std::vector<Tensor> operands{x};
  for (const auto* vector : {&weight, &bias}) {
    if (!*vector) continue;
    operands.push_back(**vector);
    rule.signature += {',', letters.back()};
  }
  rule.signature += "->" + letters;
  require_floating(name, operands);
  if (!(norm.epsilon >= 0)) refuse(name, operands, "epsilon must not be negative");

  Call call(rule, operands);
  const Tensor input = fit_for_rows(call.input()), y = call.result(x.dtype());
  const ConstMatrix rows = rows_of(input.tile());
  SavedNorm saved{norm,
                  input,
                  {},
                  bias ? 1 + weight.has_value() : -1,
                  Peers(input, last),
                  Scratch(DType::f64, {2 * rows.rows})};
  if (weight) saved.norm.weight = saved.weight.emplace(call.input(1)).tile();
  if (saved.peers.size() > 1) {
    saved.norm.split_width = x.shape().back();
    kernels::row_moments(rows, saved.moments.as<double>());
    saved.peers.all_reduce(saved.moments.view);
  }
  norm = saved.norm;
  if (bias) norm.bias = call.input(saved.bias_input).tile();
  kernels::normalize(norm, rows, saved.moments.as<double>(), rows_of(y.mutable_tile()));
  return call.finish(y, std::move(saved));
}

}  // namespace

Tensor softmax(const Tensor& x, int dim) { return softmax_along(x, dim, false); }

Tensor log_softmax(const Tensor& x, int dim) { return softmax_along(x, dim, true); }

Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double epsilon) {
  return normalize("layer_norm", {.epsilon = epsilon}, x, weight, bias);
}

Tensor rms_norm(const Tensor& x, const std::optional<Tensor>& weight, double epsilon) {
  return normalize("rms_norm", {.centered = false, .epsilon = epsilon}, x, weight, {});
}

}  // namespace shardmesh
