#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <numeric>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/program.hpp"
#include "support/command.hpp"
#include "support/line_plot.hpp"
#include "timing.hpp"
#include "workload.hpp"

namespace bench::moe {
namespace {

using sm::Index;

struct Arguments {
  Setup setup;
  std::string dtype = "f32";
  std::string router = "uniform";
  std::string plot;
  bool json = false;
};

struct Measurement {
  Timing timing;
  sm::moe::Load load;
  Index work_bytes = 0;  ///< The most that a step adds to any rank's inputs and results.
};

Measurement measure(const sm::Group& world, const Setup& setup) {
  const Workload workload(world, setup);
  Measurement result{time_calls(world, [&] { workload.step(); })};
  sm::reset_pool_peak();
  const Index before = sm::pool_usage().live;
  const sm::moe::Pass pass = workload.step();
  result.work_bytes = sm::pool_usage().peak - before;
  sm::all_reduce(world, std::span(&result.work_bytes, 1), sm::Combine::max);
  workload.check(pass);
  result.load = pass.gate().load();
  return result;
}

Report report_on(const sm::Group& world, const Setup& setup, const Measurement& result) {
  const std::vector<Index>& routes = result.load.routes;
  const double total = std::accumulate(routes.begin(), routes.end(), 0.0);
  const auto [least, most] = std::minmax_element(routes.begin(), routes.end());
  const double gflops = 12e-9 * total * setup.model * setup.hidden / result.timing.seconds;
  Report report;
  report.line("layer",
              fmt::format("{} tokens a rank, width {}, hidden {}, {} experts, {}", setup.tokens,
                          setup.model, setup.hidden, setup.experts, to_string(setup.precision)));
  report_timing(report, world, result.timing);
  report.line("speed", fmt::format("{:.0f} tokens/s, {:.0f} GFLOP/s in the experts",
                                   result.load.tokens / result.timing.seconds, gflops));
  report.line("load", fmt::format("{} to {} routes an expert, {:.1f}% dropped", *least, *most,
                                  100 * result.load.dropped));
  report.line("memory", sm::bytes_to_string(result.work_bytes) + " of work space, at most, a rank");
  report["gflops"] = gflops;
  report["load"] = routes;
  report["dropped"] = result.load.dropped;
  report["work_bytes"] = result.work_bytes;
  return report;
}

/// Adds the steps with half as many experts, a quarter and so on to `report`, and draws them all.
void plot_against_experts(const sm::Group& world, Setup setup, double seconds,
                          const std::string& path, Report& report) {
  support::Series series{fmt::format("{} ranks, {}", world.size(), to_string(setup.precision)),
                         {{setup.experts, seconds * 1e3}}};
  while ((setup.experts /= 2) >= 2) {
    series.points.emplace_back(setup.experts, measure(world, setup).timing.seconds * 1e3);
  }
  std::reverse(series.points.begin(), series.points.end());
  report["milliseconds_by_experts"] = series.points;
  report.line("plot", path);
  const support::LinePlot plot{
      fmt::format("{} tokens a rank, width {}, hidden {}", setup.tokens, setup.model, setup.hidden),
      {"experts", true},
      {"forward and backward, ms", true},
      {series}};
  sm::agree(world, [&] {
    if (world.rank() == 0) support::write_svg(path, std::span(&plot, 1));
  });
}

void run(const sm::Group& world, const Arguments& arguments) {
  Setup setup = arguments.setup;
  setup.precision = sm::parse_dtype(arguments.dtype);
  setup.skewed = arguments.router == "skewed";
  const Measurement result = measure(world, setup);
  Report report = report_on(world, setup, result);
  if (!arguments.plot.empty()) {
    plot_against_experts(world, setup, result.timing.seconds, arguments.plot, report);
  }
  if (world.rank() == 0) report.print(arguments.json);
}

std::function<int()> set_up(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  Setup& setup = arguments->setup;
  const CLI::Range size(Index{1}, Index{1} << 28);
  app.option_defaults()->always_capture_default();
  app.add_option("--tokens", setup.tokens, "Tokens on each rank, as one group")->check(size);
  app.add_option("--model", setup.model, "The width of a token")->check(size);
  app.add_option("--hidden", setup.hidden, "The hidden size of an expert")->check(size);
  app.add_option("--experts", setup.experts, "Experts on all ranks together")
      ->check(CLI::Range(Index{2}, sm::moe::max_experts));
  app.add_option("--dtype", arguments->dtype, "The precision of the experts and the wire")
      ->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--router", arguments->router, "skewed favours the first experts")
      ->check(CLI::IsMember({"uniform", "skewed"}));
  app.add_option("--plot", arguments->plot,
                 "Also time half the experts, a quarter and so on, and draw this SVG file");
  app.add_flag("--json", arguments->json, "End with a line of JSON");
  return [arguments] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(world, *arguments); });
  };
}

const support::Command command("moe", "A mixture-of-experts layer, forward and backward", set_up);

}  // namespace
}  // namespace bench::moe
