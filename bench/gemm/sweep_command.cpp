#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "gemm/gemm_job.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "support/command.hpp"
#include "support/line_plot.hpp"

namespace bench {
namespace {

namespace sm = shardmesh;
using sm::Index;

struct Arguments {
  std::vector<Index> sizes{512, 1024, 2048, 4096};
  std::vector<std::string> algorithms{"auto", "meshslice", "summa", "cannon", "collective", "wang"};
  std::string dtype = "f32", scaling = "none", csv, plot;
  bool json = false;
};

/// The powers of two below the number of ranks, and that number.
std::vector<int> rank_counts(int ranks, bool scaling) {
  std::vector<int> counts;
  for (Index count = 1; scaling && count < ranks; count *= 2)
    counts.push_back(static_cast<int>(count));
  counts.push_back(ranks);
  return counts;
}

bool is_square(int ranks) { return std::pow(std::lround(std::sqrt(ranks)), 2) == ranks; }

class Sweep {
 public:
  Sweep(sm::Group world, const Arguments& arguments)
      : world_(std::move(world)), arguments_(arguments), scaling_(arguments.scaling != "none") {}

  void run() {
    for (const std::string& name : arguments_.algorithms) sm::parse_algorithm(name);
    print_heading();
    for (const Index size : arguments_.sizes) {
      if (scaling_ || plots_.empty()) begin_plot(size);
      for (const int ranks : rank_counts(world_.size(), scaling_)) {
        for (std::size_t index = 0; index < arguments_.algorithms.size(); ++index)
          measure(size, ranks, index);
      }
    }
    if (world_.rank() == 0 && arguments_.json) {
      Report report;
      report["seconds"] = total_seconds_;
      report.print(true);
    }
  }

 private:
  void print_heading() const {
    if (world_.rank() != 0) return;
    const sm::kernels::GemmKernel kernel =
        sm::kernels::gemm_kernel(sm::parse_dtype(arguments_.dtype));
    fmt::print("Square {} products through {}.\n", arguments_.dtype, kernel.name);
    if (!kernel.warning.empty()) fmt::print("Warning: {}.\n", kernel.warning);
    if (world_.oversubscribed())
      fmt::print("The ranks are oversubscribed: there are more of them than cores.\n");
    fmt::print("\n{:<11}{:>7}{:>7}{:>10}{:>9}  {:<8} {}\n", "algorithm", "size", "mesh", "ms",
               "GFLOP/s", "result", "plan");
  }

  void begin_plot(Index size) {
    support::LinePlot& plot = plots_.emplace_back();
    plot.title = scaling_ ? fmt::format("{} scaling from size {}, {}", arguments_.scaling, size,
                                        arguments_.dtype)
                          : fmt::format("{} ranks, {}", world_.size(), arguments_.dtype);
    plot.x = {scaling_ ? "ranks" : "size", true};
    plot.y = {"GFLOP/s", scaling_};
    for (const std::string& name : arguments_.algorithms) plot.series.push_back({name});
  }

  void measure(Index base_size, int ranks, std::size_t index) {
    const std::string& name = arguments_.algorithms[index];
    const sm::Algorithm algorithm = sm::parse_algorithm(name);
    // Weak scaling keeps each rank's tiles the same size.
    const Index size =
        arguments_.scaling == "weak" ? std::llround(base_size * std::sqrt(ranks)) : base_size;
    if (algorithm == sm::Algorithm::cannon && !is_square(ranks)) {
      if (world_.rank() == 0)
        fmt::print("{:<11}{:>7}  skipped: {} ranks make no square mesh\n", name, size, ranks);
      return;
    }
    std::optional<GemmResult> result;
    std::exception_ptr failure;
    try {
      std::vector<int> members(ranks);
      std::iota(members.begin(), members.end(), 0);
      const GemmJob job{size, size, size, sm::parse_dtype(arguments_.dtype), {algorithm}};
      if (world_.rank() < ranks) result = run_gemm(world_.subgroup(members), job);
    } catch (const sm::Error&) {
      failure = std::current_exception();
    }
    sm::agree(world_, [&] {
      if (failure) std::rethrow_exception(failure);
      if (world_.rank() == 0) record(index, size, ranks, *result);
    });
  }

  /// The files are rewritten after each row, so a job that runs out of time keeps what it measured.
  void record(std::size_t index, Index size, int ranks, const GemmResult& result) {
    const std::string& name = arguments_.algorithms[index];
    const std::string plan = to_string(result.choice.strategy);
    const Timing& timing = result.timing;
    total_seconds_ += timing.seconds;
    fmt::print("{:<11}{:>7}{:>7}{:>10.3f}{:>9.1f}  {:<8} {}\n", name, size, to_string(result.grid),
               timing.seconds * 1e3, result.gflops, "correct", plan);
    std::fflush(stdout);
    csv_ += fmt::format("{},{},{},{},{},{:.6g},{:.6g},{},{:.6g},\"{}\"\n", name, arguments_.dtype,
                        size, ranks, to_string(result.grid), timing.seconds, result.gflops,
                        timing.traffic.bytes_sent, timing.traffic.wait_seconds, plan);
    plots_.back().series[index].points.emplace_back(scaling_ ? ranks : size, result.gflops);
    if (!arguments_.csv.empty()) sm::replace_file(arguments_.csv, std::as_bytes(std::span(csv_)));
    if (!arguments_.plot.empty()) support::write_svg(arguments_.plot, plots_);
  }

  sm::Group world_;
  const Arguments& arguments_;
  bool scaling_;
  std::string csv_ =
      "algorithm,dtype,size,ranks,mesh,seconds,gflops,bytes_sent,wait_seconds,plan\n";
  std::vector<support::LinePlot> plots_;
  double total_seconds_ = 0;
};

std::function<int()> setup(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  app.add_option("--sizes", arguments->sizes, "M = N = K of each product")
      ->delimiter(',')
      ->capture_default_str();
  app.add_option("--algorithms", arguments->algorithms)->delimiter(',')->capture_default_str();
  app.add_option("--dtype", arguments->dtype)->check(CLI::IsMember({"f32", "f64", "bf16"}));
  app.add_option(
         "--scaling", arguments->scaling,
         "Also run on 1, 2, 4 ... of the ranks: at the same size (strong), or with the same "
         "tiles on each rank (weak)")
      ->check(CLI::IsMember({"none", "strong", "weak"}));
  app.add_option("--csv", arguments->csv, "Write the rows to this file");
  app.add_option("--plot", arguments->plot, "Draw them in this SVG file");
  app.add_flag("--json", arguments->json,
               "End with one JSON object, whose seconds add up the rows");
  return [arguments] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { Sweep(world, *arguments).run(); });
  };
}

const support::Command command("sweep", "Time GeMM over sizes, algorithms and rank counts", setup);

}  // namespace
}  // namespace bench
