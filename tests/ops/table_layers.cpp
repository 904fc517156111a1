#include <cmath>

#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/experts.hpp"
#include "shardmesh/ops/layers.hpp"
#include "table.hpp"

namespace testing {
namespace {

namespace sm = shardmesh;

double log_share(const Array& x, Index row, Index col) {
  return x(row, col) - std::log(SUM(q, x.shape[1], std::exp(x(row, q))));
}

double normalized(const Array& x, const sm::Dims& i, bool centered) {
  const Index width = x.shape[2];
  const double mean = centered ? SUM(q, width, x(i[0], i[1], q)) / width : 0;
  const double variance = SUM(q, width, std::pow(x(i[0], i[1], q) - mean, 2)) / width;
  return (x(i[0], i[1], i[2]) - mean) / std::sqrt(variance + 1e-5);
}

/// The mask is a fourth array, if there is one.
double attended(const Arrays& a, const sm::Dims& i, bool causal) {
  const Index keys = a[1].shape[1], depth = a[0].shape[3];
  const auto weight = [&](Index key) {
    if (causal && key > i[1] + keys - a[0].shape[1]) return 0.0;
    if (a.size() > 3 && a[3](i[0], key) == 0) return 0.0;
    return std::exp(SUM(d, depth, a[0](i[0], i[1], i[2], d) * a[1](i[0], key, i[2], d)) /
                    std::sqrt(depth));
  };
  const double all = total(keys, weight);
  return all == 0 ? 0 : SUM(key, keys, weight(key) * a[2](i[0], key, i[2], i[3])) / all;
}

double convolved(const Arrays& a, const sm::Dims& i, const sm::ConvolutionOptions& options) {
  return total(a[1].shape[0], [&](Index tap) {
    const Index at = i[1] * options.stride + tap * options.dilation - options.pad_before;
    if (at < 0 || at >= a[0].shape[1]) return 0.0;
    return SUM(c, a[1].shape[1], a[0](i[0], at, c) * a[1](tap, c, i[2]));
  });
}

/// Both experts take every token.
double mixed(const Arrays& a, const sm::Dims& i) {
  const auto score = [&](Index e) { return std::exp(SUM(m, 4, a[0](i[0], m) * a[1](m, e))); };
  const auto hidden = [&](Index e, Index h) {
    return std::max(0.0, SUM(m, 4, a[0](i[0], m) * a[2](e, m, h)));
  };
  return SUM(e, 2, score(e) * SUM(h, 3, hidden(e, h) * a[3](e, h, i[1]))) / total(2, score);
}

sm::Tensor train_experts(const Tensors& t) {
  const auto mode = sm::moe::Mode::training(sm::RandomKey(1));
  const sm::ExpertResults first = sm::mixture_of_experts(t[0], {t[1], t[2], t[3]}, mode,
                                                         {.kind = sm::moe::ExpertKind::gelu}, t[4]);
  const sm::ExpertResults again = sm::mixture_of_experts(t[0], {t[1], t[2], t[3]}, mode);
  return first.output + again.output + 3 * first.balance_loss + first.z_loss / 4;
}

sm::Tensor recomputed(const Tensors& t) {
  const auto inner = [weight = t[1]](const sm::Tensor& x) {
    return sm::tanh(sm::linear(x, weight));
  };
  const auto outer = [inner](const Tensors& x) {
    return Tensors{sm::recompute(inner, x[0]) * x[0], x[0]};
  };
  const Tensors results = sm::recompute(outer, Tensors{t[0] * 2});
  return results[0] + results[1];
}

}  // namespace

// clang-format off
std::vector<Row> layer_rows() {
  const Operand matrix{{5, 4}}, cube{{3, 2, 5}}, classes{{5}, -1, 4, true};
  const Operand heads{{2, 5, 3, 2}, -1, 1}, sequences{{2, 9, 3}}, taps{{3, 3, 2}, -1, 1};
  return {
    {"softmax", {matrix}, OPERATION(sm::softmax(t[0])), {5, 4}, ELEMENT(std::exp(log_share(a[0], i[0], i[1])))},
    {"softmax of columns", {matrix}, OPERATION(sm::softmax(t[0], 0)), {5, 4},
     ELEMENT(std::exp(a[0](i[0], i[1])) / SUM(p, 5, std::exp(a[0](p, i[1]))))},
    {"log_softmax", {matrix}, OPERATION(sm::log_softmax(t[0])), {5, 4}, ELEMENT(log_share(a[0], i[0], i[1]))},
    {"layer_norm", {cube, {{5}}, {{5}}}, OPERATION(sm::layer_norm(t[0], t[1], t[2])), {3, 2, 5},
     ELEMENT(normalized(a[0], i, true) * a[1](i[2]) + a[2](i[2]))},
    {"layer_norm in a residual", {cube, {{5}}}, OPERATION(t[0] * 2 + sm::layer_norm(t[0], {}, t[1]) * t[0]), {3, 2, 5},
     ELEMENT((2 + normalized(a[0], i, true) + a[1](i[2])) * a[0](i[0], i[1], i[2]))},
    {"rms_norm", {cube, {{5}}}, OPERATION(sm::rms_norm(t[0], t[1])), {3, 2, 5},
     ELEMENT(normalized(a[0], i, false) * a[1](i[2]))},
    {"dropout", {{{7, 5}}}, OPERATION(sm::dropout(t[0], 0.4, sm::RandomKey(1))), {7, 5}},
    {"embedding", {matrix, {{2, 4}, 0, 5, true}}, OPERATION(sm::embedding(t[0], t[1])), {2, 4, 4},
     ELEMENT(a[0](a[1](i[0], i[1]), i[2]))},
    {"embedding, tied", {matrix, {{3}, 0, 5, true}},
     OPERATION(sm::linear(sm::embedding(t[0], t[1]), t[0], {}, {.transposed = true})), {3, 5},
     ELEMENT(SUM(m, 4, a[0](a[1](i[0]), m) * a[0](i[1], m)))},
    {"cross_entropy", {matrix, classes}, OPERATION(sm::cross_entropy(t[0] * 1, t[1])), {},
     ELEMENT(-SUM(p, 5, a[1](p) < 0 ? 0 : log_share(a[0], p, a[1](p))) / SUM(p, 5, a[1](p) >= 0))},
    {"cross_entropy, smoothed", {matrix, classes},
     OPERATION(sm::cross_entropy(t[0], t[1], {.smoothing = 0.2, .reduction = sm::LossReduction::none})), {5},
     ELEMENT(a[1](i[0]) < 0 ? 0 : -0.8 * log_share(a[0], i[0], a[1](i[0])) - 0.05 * SUM(q, 4, log_share(a[0], i[0], q)))},
    {"cross_entropy of nothing", {{{0, 2, 3}}, {{0, 2}, 0, 3, true}}, OPERATION(sm::cross_entropy(t[0], t[1])), {},
     ELEMENT(a[0].values.size())},
    {"attention, causal", {heads, heads, heads}, OPERATION(sm::attention(t[0], t[1], t[2], {.causal = true})),
     {2, 5, 3, 2}, ELEMENT(attended(a, i, true))},
    {"attention, cached", {{{2, 2, 3, 2}}, heads, heads}, OPERATION(sm::attention(t[0], t[1], t[2], {.causal = true})),
     {2, 2, 3, 2}, ELEMENT(attended(a, i, true))},
    {"attention, cross and masked", {{{2, 3, 3, 2}}, heads, {{2, 5, 3, 4}}, {{2, 5}, 0, 2, true}},
     OPERATION(sm::attention(t[0], t[1], t[2], {.key_mask = t[3]})), {2, 3, 3, 4}, ELEMENT(attended(a, i, false))},
    {"conv1d", {sequences, taps}, OPERATION(sm::conv1d(t[0], t[1], {1, 1, 2, 0})), {2, 9, 2},
     ELEMENT(convolved(a, i, {1, 1, 2, 0}))},
    {"conv1d, strided and dilated", {sequences, taps}, OPERATION(sm::conv1d(t[0], t[1], {2, 3, 1, 8})), {2, 6, 2},
     ELEMENT(convolved(a, i, {2, 3, 1, 8}))},
    {"experts", {matrix, {{4, 2}}, {{2, 4, 3}}, {{2, 3, 4}}},
     OPERATION(sm::mixture_of_experts(t[0], {t[1], t[2], t[3]}, sm::moe::Mode::evaluation()).output), {5, 4},
     ELEMENT(mixed(a, i))},
    {"experts in training", {{{3, 3, 2}}, {{2, 5}}, {{5, 2, 3}, -1, 1}, {{5, 3, 2}}, {{3, 3}, 0, 4, true}},
     train_experts, {3, 3, 2}},
    {"recompute", {matrix, {{4, 4}, -0.5, 0.5}}, recomputed, {5, 4},
     ELEMENT(2 * a[0](i[0], i[1]) * (1 + std::tanh(SUM(m, 4, 2 * a[0](i[0], m) * a[1](m, i[1])))))},
  };
}
// clang-format on

}  // namespace testing
