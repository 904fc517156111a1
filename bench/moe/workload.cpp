#include "workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/threads.hpp"

namespace bench::moe {

using sm::Index;

namespace {

enum class Stream : std::uint8_t { tokens, router, in, out };

/// An element of an input, by its global index: weights have deviation 0.02, and tokens 1.
float element(Stream stream, Index index) {
  const double centred = 2 * sm::RandomKey(static_cast<int>(stream)).uniform(index) - 1;
  return static_cast<float>(centred * std::sqrt(3.0) * (stream == Stream::tokens ? 1 : 0.02));
}

double dot(const sm::ConstView& a, const sm::ConstView& b) {
  const auto *x = reinterpret_cast<const float*>(a.data),
             *y = reinterpret_cast<const float*>(b.data);
  double sum = 0;
  for (Index i = 0, size = a.size(); i < size; ++i) sum += double{x[i]} * y[i];
  return sum;
}

}  // namespace

Workload::Workload(const sm::Group& world, const Setup& setup)
    : world_(world),
      setup_(setup),
      layer_(world,
             {.gate = {.group_size = setup.tokens, .later_choices = sm::moe::LaterChoices::always},
              .precision = setup.precision}) {
  const Index tokens = setup.tokens, model = setup.model, hidden = setup.hidden,
              experts = setup.experts;
  world.require_memory("the layer", [&](int) {
    const double weights = 2.0 * hidden * sm::ceil_div(experts, world.size());
    const double per_token = 15.0 * model + 4.0 * hidden + 2.0 * experts;
    return 4 * (2 * (weights + experts) * model + per_token * tokens);
  });
  const auto blank = [&](const sm::Shape& shape) {
    const sm::Buffer& buffer = storage_.emplace_back(sm::element_count(shape) * 4);
    return sm::View(buffer.data(), sm::DType::f32, shape, sm::row_major_strides(shape));
  };
  const auto random = [&](Stream stream, const sm::Shape& shape, Index first) {
    const sm::View view = blank(shape);
    const std::span values = storage_.back().as<float>();
    sm::parallel_ranges(view.size(), 1 << 16, [&](sm::Range run) {
      for (Index i = run.begin; i < run.end; ++i) values[i] = element(stream, first + i);
    });
    return view;
  };
  const sm::Range held = layer_.local_experts(experts);
  const sm::Shape in{held.size(), model, hidden}, out{held.size(), hidden, model};
  const sm::Matrix router = random(Stream::router, {model, experts}, 0).matrix();
  tokens_ = random(Stream::tokens, {tokens, model}, world.rank() * tokens * model).matrix();
  outputs_ = blank({tokens, model}).matrix();
  weights_ = {router,
              {random(Stream::in, in, held.begin * model * hidden),
               random(Stream::out, out, held.begin * model * hidden)}};
  gradients_ = {
      blank({tokens, model}).matrix(), blank({model, experts}).matrix(), {blank(in), blank(out)}};
  if (!setup.skewed) return;
  // A constant feature gives expert e the prior 1 / sqrt(e + 1).
  for (Index token = 0; token < tokens; ++token) *tokens_.at<float>(token, 0) = 1;
  for (Index e = 0; e < experts; ++e) *router.at<float>(0, e) = -std::log(e + 1.0F) / 2;
}

sm::moe::Pass Workload::step() const {
  sm::moe::Pass pass =
      layer_.forward(tokens_, weights_, outputs_, sm::moe::Mode::training(sm::RandomKey(0)));
  layer_.backward(pass, tokens_, weights_, outputs_, {}, gradients_);
  return pass;
}

std::vector<double> Workload::expected_output(Index token, const sm::moe::Routes& routes) const {
  const Index model = setup_.model, hidden = setup_.hidden;
  const float* x = tokens_.at<float>(token, 0);
  std::vector<double> logits(setup_.experts), output(model);
  for (Index m = 0; m < model; ++m) {
    for (Index e = 0; e < setup_.experts; ++e) logits[e] += x[m] * *weights_.router.at<float>(m, e);
  }
  std::vector<double> best = logits;
  std::sort(best.begin(), best.end(), std::greater());
  for (int choice = 0; choice < 2; ++choice) {
    const Index expert = routes.expert[2 * token + choice], first = expert * model * hidden;
    if (expert == sm::moe::no_expert) continue;
    if (!(std::abs(logits[expert] - best[choice]) < 1e-4)) {
      throw sm::Error(fmt::format("token {} went to the wrong expert", token));
    }
    const double weight = 1 / (1 + std::exp(best[1 - choice] - best[choice]));
    for (Index h = 0; h < hidden; ++h) {
      double sum = 0;
      for (Index m = 0; m < model; ++m) sum += x[m] * element(Stream::in, first + m * hidden + h);
      for (Index m = 0; sum > 0 && m < model; ++m) {
        output[m] += weight * sum * element(Stream::out, first + h * model + m);
      }
    }
  }
  return output;
}

void Workload::check(const sm::moe::Pass& pass) const {
  const double tolerance = setup_.precision == sm::DType::bf16 ? 2e-2 : 1e-4;
  // The size of an output element, for the weights and tokens of `element`.
  const double typical = 0.02 * 0.02 * std::sqrt(0.5 * setup_.model * setup_.hidden);
  sm::agree(world_, [&] {
    for (const Index token : {Index{0}, setup_.tokens / 3, setup_.tokens - 1}) {
      const std::vector<double> expected = expected_output(token, pass.gate().routes());
      for (Index m = 0; m < setup_.model; ++m) {
        if (std::abs(*outputs_.at<float>(token, m) - expected[m]) <= tolerance * typical) continue;
        throw sm::Error(fmt::format("the output of token {} is wrong", token));
      }
    }
  });
  // Under fixed routes the output is homogeneous in each weight and in the tokens, so by Euler's
  // theorem these four sums are equal.
  double sums[] = {
      dot(outputs_, outputs_), dot(weights_.experts.in, gradients_.experts.in),
      dot(weights_.experts.out, gradients_.experts.out),
      dot(tokens_, gradients_.tokens) - dot(weights_.router, gradients_.router) / world_.size()};
  sm::all_reduce(world_, std::span(sums));
  for (const double sum : sums) {
    if (!(std::abs(sum - sums[0]) <= tolerance * sums[0]))
      throw sm::Error("the gradients are wrong");
  }
}

}  // namespace bench::moe
