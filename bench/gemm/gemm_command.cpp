#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "gemm/gemm_job.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/io/npy.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "support/command.hpp"

namespace bench {
namespace {

namespace sm = shardmesh;

struct Arguments {
  GemmJob job{.m = -1, .n = -1, .k = -1};
  std::string dtype, algorithm = "auto", dataflow, mesh, transpose = "nn", out;
  bool rivals = false, json = false;
};

sm::MeshShape parse_mesh(std::string_view text) {
  const std::size_t cross = std::min(text.find('x'), text.size());
  const auto size = [&](std::string_view digits) {
    int value = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr != end || value < 1) {
      throw sm::Error(fmt::format("--mesh is '{}': expected rows x columns, such as 2x3", text));
    }
    return value;
  };
  return {{"x", size(text.substr(0, cross))},
          {"y", size(text.substr(std::min(cross + 1, text.size())))}};
}

void take_sizes_from_files(const sm::Group& world, GemmJob& job) {
  const auto inspect = [&](const std::string& file, bool transposed) {
    sm::NpyHeader header = sm::inspect_npy(world, file);
    if (header.shape.size() != 2) {
      throw sm::Error(
          fmt::format("{} has shape {}, which is not a matrix", file, to_string(header.shape)));
    }
    if (transposed) std::swap(header.shape[0], header.shape[1]);
    return header;
  };
  const sm::NpyHeader a = inspect(job.a_file, job.options.transpose_a),
                      b = inspect(job.b_file, job.options.transpose_b);
  if (a.shape[1] != b.shape[0]) {
    throw sm::Error(
        fmt::format("cannot multiply {} x {} from {} by {} x {} from {}: the inner sizes differ",
                    a.shape[0], a.shape[1], job.a_file, b.shape[0], b.shape[1], job.b_file));
  }
  job.m = a.shape[0];
  job.k = a.shape[1];
  job.n = b.shape[1];
  job.dtype =
      a.dtype == sm::DType::f32 && b.dtype == sm::DType::f32 ? sm::DType::f32 : sm::DType::f64;
}

GemmJob job_from(const sm::Group& world, const Arguments& arguments) {
  GemmJob job = arguments.job;
  job.options.algorithm = sm::parse_algorithm(arguments.algorithm);
  job.may_idle_ranks = job.options.algorithm == sm::Algorithm::automatic;
  if (!arguments.dataflow.empty()) job.options.dataflow = sm::parse_dataflow(arguments.dataflow);
  job.options.transpose_a = arguments.transpose[0] == 't';
  job.options.transpose_b = arguments.transpose[1] == 't';
  if (!arguments.mesh.empty()) job.grid = Grid{parse_mesh(arguments.mesh)};
  if (!job.a_file.empty()) take_sizes_from_files(world, job);
  if (std::min({job.m, job.n, job.k}) < 0) {
    throw sm::Error("give sizes of 0 or more with --m, --n and --k, or files with --a and --b");
  }
  if (!arguments.dtype.empty()) job.dtype = sm::parse_dtype(arguments.dtype);
  return job;
}

/// Screens the manual choices, then times the best of them again beside the job itself, so that
/// luck among many short timings does not decide.
void report_rivals(Report& report, const sm::Group& world, GemmJob job, const GemmResult& own) {
  job.grid = own.grid;
  constexpr double screening_seconds = 0.01;
  GemmJob best = job;
  double least = INFINITY;
  for (const GemmJob& rival : rivals_of(world, job, own.choice.cost.seconds)) {
    const GemmResult result = run_gemm(world, rival, screening_seconds);
    report.line("rival", fmt::format("{:.4g} ms on {}: {}", result.timing.seconds * 1e3,
                                     to_string(result.grid), to_string(result.choice)));
    if (result.timing.seconds < least) best = rival;
    least = std::min(least, result.timing.seconds);
  }
  const GemmResult winner = run_gemm(world, best);
  const double ratio = run_gemm(world, job).timing.seconds / winner.timing.seconds;
  report.line("rivals",
              fmt::format("the plan takes {:.2f} times as long as the best, which is on {}: {}",
                          ratio, to_string(winner.grid), to_string(winner.choice.strategy)));
  report["over_best_rival"] = ratio;
}

void run(const sm::Group& world, const Arguments& arguments) {
  const GemmJob job = job_from(world, arguments);
  // An output that cannot be written is better found before the work than after it.
  sm::agree(world, [&] {
    if (world.rank() == 0 && !arguments.out.empty()) const sm::FileReplacement trial(arguments.out);
  });
  const GemmResult result = run_gemm(world, job);
  if (!arguments.out.empty()) sm::save_npy(result.c, arguments.out);

  const sm::kernels::GemmKernel kernel = sm::kernels::gemm_kernel(job.dtype);
  const sm::GemmStrategy& strategy = result.choice.strategy;
  Report report;
  report.line("product",
              fmt::format("{} x {} x {}, {}, {}, on a {} mesh", job.m, job.n, job.k,
                          to_string(job.dtype), arguments.transpose, to_string(result.grid)));
  if (result.grid.granule > 1) {
    report.line(
        "note",
        "the matrices stay on one rank, as moving them would cost more; --mesh spreads them");
  }
  report.line("plan", to_string(result.choice));
  report.line("kernel", kernel.name);
  if (!kernel.warning.empty()) report.line("warning", kernel.warning);
  report_timing(report, world, result.timing);
  report.line("work space",
              fmt::format("{} at most, a rank", sm::bytes_to_string(result.workspace_bytes)));
  report.line("result", fmt::format("correct, at {:.1f} GFLOP/s", result.gflops));
  report["gflops"] = result.gflops;
  report["m"] = job.m;
  report["n"] = job.n;
  report["k"] = job.k;
  report["dtype"] = to_string(job.dtype);
  report["mesh"] = to_string(result.grid);
  report["algorithm"] = to_string(strategy.algorithm);
  report["dataflow"] = to_string(strategy.dataflow);
  report["slices"] = strategy.slices;
  report["plan"] = to_string(strategy);
  report["predicted_seconds"] = result.choice.cost.seconds;
  report["workspace_bytes"] = result.workspace_bytes;
  report["kernel"] = kernel.name;
  if (arguments.rivals) report_rivals(report, world, job, result);
  if (world.rank() == 0) report.print(arguments.json);
}

std::function<int()> setup(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  GemmJob& job = arguments->job;
  CLI::Option* a = app.add_option("--a", job.a_file, "A, as a .npy file");
  CLI::Option* b = app.add_option("--b", job.b_file, "B, as a .npy file")->needs(a);
  a->needs(b);
  app.add_option("--m", job.m, "Rows of C")->excludes(a);
  app.add_option("--n", job.n, "Columns of C")->excludes(a);
  app.add_option("--k", job.k, "The inner size")->excludes(a);
  app.add_option("--out", arguments->out, "Write C to this .npy file");
  app.add_option("--dtype", arguments->dtype, "By default f32, or f64 unless both files hold f32")
      ->check(CLI::IsMember({"f32", "f64", "bf16"}));
  app.add_option("--algorithm", arguments->algorithm,
                 "auto, meshslice, summa, cannon, collective or wang");
  app.add_option("--dataflow", arguments->dataflow, "The stationary matrix: output, left or right");
  app.add_option("--slices", job.options.slices, "MeshSlice's slices, or SUMMA's panels");
  app.add_option("--block", job.options.block, "MeshSlice's block");
  app.add_option("--workspace", job.options.workspace_bytes,
                 "The most bytes of work space for a rank");
  app.add_option("--mesh", arguments->mesh, "Rows x columns, such as 2x3; by default the best");
  app.add_option("--transpose", arguments->transpose, "Whether A and B are stored transposed")
      ->check(CLI::IsMember({"nn", "nt", "tn", "tt"}));
  app.add_flag("--rivals", arguments->rivals,
               "Also time other meshes, algorithms and slice counts");
  app.add_flag("--json", arguments->json, "End with one JSON object");
  return [arguments] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(world, *arguments); });
  };
}

const support::Command command("gemm", "Multiply two matrices on a 2D mesh", setup);

}  // namespace
}  // namespace bench
