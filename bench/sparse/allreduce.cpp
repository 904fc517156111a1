#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <memory>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"
#include "support/command.hpp"
#include "timing.hpp"

namespace {

namespace sm = shardmesh;
using sm::Index;
using Floats = std::vector<float>;

struct Options {
  Index count = 25'000'000;
  std::string method = "dense";
  double density = 0.01;
  std::string distribution = "gaussian";
  bool json = false;
};

Floats make_gradient(const Options& options, int rank) {
  const sm::RandomKey key = sm::RandomKey(1).fork(rank), scales = key.fork(0);
  const bool heavy = options.distribution == "heavy";
  Floats values(options.count);
  sm::parallel_ranges(options.count, 1 << 16, [&](sm::Range run) {
    for (Index i = run.begin; i < run.end; ++i) {
      // The heavy tail falls with the square, so that its variance is infinite.
      values[i] =
          static_cast<float>(key.normal(i) / (heavy ? std::sqrt(1 - scales.uniform(i)) : 1));
    }
  });
  return values;
}

/// What this rank sends at the first step: the sum when the other ranks have only zeros.
Floats contribution(sm::GradientReducer& reducer, const Floats& input) {
  Floats own, values;
  for (int rank = 0; rank < reducer.group().size(); ++rank) {
    const bool mine = rank == reducer.group().rank();
    values = mine ? input : Floats(input.size());
    reducer.restore({});
    reducer.sum(std::span(values));
    if (mine) own = std::move(values);
  }
  return own;
}

void check_selection(const Options& options, const Floats& input, const Floats& sent) {
  double count = 0;
  float least_sent = INFINITY, most_dropped = 0;
  for (std::size_t i = 0; i < input.size(); ++i) {
    if (sent[i] == 0) {
      most_dropped = std::max(most_dropped, std::abs(input[i]));
      continue;
    }
    if (!(sent[i] / input[i] >= 1)) throw sm::Error("a value was sent smaller than it is");
    least_sent = std::min(least_sent, std::abs(sent[i]));
    ++count;
  }
  const bool top = options.method == "topk";
  const double wanted = options.density * static_cast<double>(options.count);
  if (std::abs(count - wanted) > (top ? 1 : 6 * std::sqrt(wanted) + 3)) {
    throw sm::Error(fmt::format("{} values were sent, not about {}", count, wanted));
  }
  if (top && most_dropped > least_sent) throw sm::Error("one of the largest values was dropped");
}

/// Compares with the MPI library's sum of what the ranks sent, a piece at a time.
void check_sum(const sm::Group& group, const Floats& sent, const Floats& result, double precision) {
  constexpr std::size_t piece = 1 << 16;
  bool right = true;
  for (std::size_t begin = 0; begin < sent.size(); begin += piece) {
    const std::size_t size = std::min(piece, sent.size() - begin);
    Floats sums(2 * size);
    for (std::size_t i = 0; i < size; ++i) {
      sums[i] = sent[begin + i];
      sums[size + i] = std::abs(sent[begin + i]);
    }
    MPI_Allreduce(MPI_IN_PLACE, sums.data(), static_cast<int>(sums.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
    for (std::size_t i = 0; i < size; ++i) {
      right &= std::abs(result[begin + i] - sums[i]) <= precision * sums[size + i];
    }
  }
  sm::agree(group, [&] {
    if (!right) throw sm::Error("the sum is wrong");
  });
}

void run(const Options& options, const sm::Group& world) {
  const sm::GradientMethod method = sm::parse_gradient_method(options.method, options.density);
  world.require_memory("the benchmark", [&](int) { return 6.0 * sizeof(float) * options.count; });
  sm::GradientReducer reducer(world, method, options.count);
  const Floats input = make_gradient(options, world.rank());
  Floats values(input.size());
  const auto refill = [&] { std::copy(input.begin(), input.end(), values.begin()); };
  const auto reduce = [&] { reducer.sum(std::span(values)); };
  const bench::Timing timing = bench::time_calls(world, reduce, refill);
  const sm::ReductionStats stats = reducer.stats();

  const double precision = options.method == "bf16" ? 3 * 0x1p-8 : world.size() * FLT_EPSILON;
  if (sm::make_compressor(method)) {
    reducer.restore({});
    refill();
    reduce();
    const Floats sent = contribution(reducer, input);
    sm::agree(world, [&] { check_selection(options, input, sent); });
    check_sum(world, sent, values, precision);
  } else {
    check_sum(world, input, values, precision);
  }

  bench::Report report;
  report.line("sum",
              fmt::format("{} {} values, {}", options.count, options.distribution, options.method));
  bench::report_timing(report, world, timing);
  report.line("sent", fmt::format("density {:.4g}, variance ratio {:.4g}", stats.density(),
                                  stats.variance_ratio()));
  report["count"] = options.count;
  report["method"] = options.method;
  report["density"] = stats.density();
  report["variance_ratio"] = stats.variance_ratio();
  if (world.rank() == 0) report.print(options.json);
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.option_defaults()->always_capture_default();
  app.add_option("--count", options->count, "Floats on each rank")->check(CLI::NonNegativeNumber);
  app.add_option("--method", options->method, "dense, bf16, unbiased, topk or uniform");
  app.add_option("--density", options->density, "The share of values that a sparse method sends");
  app.add_option("--distribution", options->distribution, "Of the values")
      ->check(CLI::IsMember({"gaussian", "heavy"}));
  app.add_flag("--json", options->json, "End with a line of JSON");
  return [options] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(*options, world); });
  };
}

const support::Command command("allreduce", "Time the sum of a gradient over all ranks", setup);

}  // namespace
