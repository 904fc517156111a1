#include "shardmesh/tensor/reshard.hpp"

#include <fmt/format.h>

#include <map>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/tensor/create.hpp"
#include "support/command.hpp"
#include "timing.hpp"

namespace {

namespace sm = shardmesh;
using sm::Index;

struct Options {
  Index rows = 4096, cols = 4096;
  std::string from = "rows", to = "cols", dtype = "f32";
  bool json = false;
};

const std::map<std::string, sm::Layout> layouts{
    {"rows", {"x", {}}}, {"cols", {{}, "x"}}, {"whole", {}}, {"sum", sm::Layout({{}, {}}, {"x"})}};

void run(const Options& options, const sm::Group& world) {
  const sm::Mesh mesh(world, {{"x", world.size()}});
  const sm::DType dtype = sm::parse_dtype(options.dtype);
  const auto make = [&](const sm::Layout& layout) {
    const auto value_at = [](Index at) { return static_cast<double>(at % 251); };
    return sm::generate(mesh, {options.rows, options.cols}, layout, value_at, dtype);
  };
  const sm::Tensor from = make(layouts.at(options.from));
  const sm::Layout& layout = layouts.at(options.to);
  const bench::Timing timing = bench::time_calls(world, [&] { sm::reshard(from, layout); });

  const sm::Layout summed(layout.dims);
  const sm::Tensor moved = sm::reshard(sm::reshard(from, layout), summed), errors = make(summed);
  sm::kernels::axpby(1, moved.tile(), -1, errors.mutable_tile());
  sm::agree(world, [&] {
    if (sm::kernels::sum_of_squares(errors.tile()) != 0) throw sm::Error("the result is wrong");
  });

  bench::Report report;
  report.line("reshard", fmt::format("{} to {}", to_string(from), to_string(layout)));
  bench::report_timing(report, world, timing);
  if (world.rank() == 0) report.print(options.json);
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.option_defaults()->always_capture_default();
  app.add_option("--rows", options->rows, "Of the matrix")->check(CLI::NonNegativeNumber);
  app.add_option("--cols", options->cols, "Of the matrix")->check(CLI::NonNegativeNumber);
  const CLI::IsMember is_layout({"rows", "cols", "whole", "sum"});
  app.add_option("--from", options->from, "Split, replicated or a pending sum")->check(is_layout);
  app.add_option("--to", options->to, "The same")->check(is_layout);
  app.add_option("--dtype", options->dtype, "Element type")
      ->check(CLI::IsMember({"f64", "f32", "bf16"}));
  app.add_flag("--json", options->json, "End with a line of JSON");
  return [options] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(*options, world); });
  };
}

const support::Command command("reshard", "Time a matrix's move between two layouts", setup);

}  // namespace
