// The logistic regression of Wangni et al., "Gradient Sparsification for Communication-Efficient
// Distributed Optimization". Each rank is one worker; the paper has four.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"
#include "support/line_plot.hpp"

namespace {

namespace sm = shardmesh;
using Vector = std::vector<float>;

constexpr int samples = 1024, features = 2048, minibatch = 8;

struct Options {
  int steps = 3000;
  double density = 0.05;
  double c1 = 0.6;
  double c2 = 0.25;
  double l2 = 1.0 / samples;
  std::string plot = "logistic_regression.svg";
};

double dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// The mean of log2(1 + exp(-y x.w)) over synthetic samples, plus l2 |w|^2.
class Problem {
 public:
  explicit Problem(const Options& options)
      : l2_(options.l2), signed_samples_(samples, Vector(features)) {
    const sm::RandomKey key(1), scales = key.fork(samples), truth = key.fork(samples + 1);
    for (int n = 0; n < samples; ++n) {
      double score = 0;
      for (int i = 0; i < features; ++i) {
        const double z = key.fork(n).normal(i), scale = scales.uniform(i);
        signed_samples_[n][i] =
            static_cast<float>(z * scale * (scale <= options.c2 ? options.c1 : 1));
        score += z * truth.normal(i);
      }
      for (float& x : signed_samples_[n]) x *= score < 0 ? -1 : 1;
    }
  }

  double loss(const Vector& weights) const {
    double total = 0;
    for (const Vector& sample : signed_samples_)
      total += std::log2(1 + std::exp(-dot(sample, weights)));
    return total / samples + l2_ * dot(weights, weights);
  }

  Vector minibatch_gradient(const Vector& weights, sm::RandomKey draws) const {
    Vector gradient = weights;
    for (float& value : gradient) value *= static_cast<float>(2 * l2_);
    for (int draw = 0; draw < minibatch; ++draw) {
      const Vector& sample = signed_samples_[draws.bits(draw) % samples];
      const double slope = -std::numbers::log2e / (1 + std::exp(dot(sample, weights))) / minibatch;
      for (int i = 0; i < features; ++i) gradient[i] += static_cast<float>(slope) * sample[i];
    }
    return gradient;
  }

 private:
  double l2_;
  std::vector<Vector> signed_samples_;  // Each is y x.
};

struct Curves {
  support::Series by_step, by_bytes;
};

Curves train(const sm::Group& workers, const Problem& problem, const Options& options,
             const std::string& method) {
  sm::GradientReducer reducer(workers, sm::parse_gradient_method(method, options.density));
  Vector weights(features);
  Curves curves{{method}, {method}};
  sm::ReductionStats total;
  double variance = 1;
  for (int step = 1, next_point = 1; step <= options.steps; ++step) {
    Vector gradient =
        problem.minibatch_gradient(weights, sm::RandomKey(2).fork(workers.rank()).fork(step));
    reducer.average(std::span(gradient));
    total += reducer.stats();

    // As in the paper, the rate falls with the step and with the variance of all workers so far.
    double squares[] = {total.sent_squares, total.gradient_squares};
    sm::all_reduce(workers, std::span(squares));
    if (squares[0] > 0) variance = squares[0] / squares[1];
    const double rate = 1 / (variance * (4 + 2 * options.l2 * step));
    for (int i = 0; i < features; ++i) weights[i] -= static_cast<float>(rate) * gradient[i];

    if (workers.rank() == 0 && (step == next_point || step == options.steps)) {
      next_point += 1 + step / 16;
      const double loss = problem.loss(weights);
      curves.by_step.points.emplace_back(step, loss);
      curves.by_bytes.points.emplace_back(total.bytes_sent, loss);
    }
  }
  if (workers.rank() == 0) {
    fmt::print("{:9} loss {:.4f}, density {:.3f}, variance ratio {:4.1f}, {} sent\n", method,
               problem.loss(weights), total.density(), variance,
               sm::bytes_to_string(total.bytes_sent));
  }
  return curves;
}

void run(const sm::Group& workers, const Options& options) {
  const Problem problem(options);
  support::LinePlot plots[] = {
      {"Loss by steps", {"steps", true}, {"loss", true}},
      {"Loss by traffic", {"bytes sent by a worker", true}, {"loss", true}}};
  for (const char* method : {"dense", "unbiased", "uniform"}) {
    const Curves curves = train(workers, problem, options, method);
    plots[0].series.push_back(curves.by_step);
    plots[1].series.push_back(curves.by_bytes);
  }
  sm::agree(workers, [&] {
    if (workers.rank() != 0) return;
    support::write_svg(options.plot, plots);
    fmt::print("wrote {}\n", options.plot);
  });
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Logistic regression with dense and sparsified gradients. Run it on 4 ranks.");
  app.option_defaults()->always_capture_default();
  app.add_option("--steps", options.steps, "Steps of SGD")->check(CLI::PositiveNumber);
  app.add_option("--density", options.density, "The share of values sent");
  app.add_option("--c1", options.c1, "What the scales of weak features are multiplied by");
  app.add_option("--c2", options.c2, "The share of weak features");
  app.add_option("--l2", options.l2, "The weight of |w|^2")->check(CLI::NonNegativeNumber);
  app.add_option("--plot", options.plot, "The SVG file to write");
  CLI11_PARSE(app, argc, argv);
  return sm::run_program("logistic-regression",
                         [&](const sm::Group& world) { run(world, options); });
}
