#include "gemm/gemm_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gemm/product_check.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/io/npy.hpp"
#include "shardmesh/tensor/create.hpp"

namespace bench {
namespace {

namespace sm = shardmesh;
using sm::Index;

sm::GemmProblem problem_on(const sm::Mesh& mesh, const GemmJob& job) {
  const auto matrix = [&](Index rows, Index cols, bool transposed) {
    const sm::Shape shape = transposed ? sm::Shape{cols, rows} : sm::Shape{rows, cols};
    return sm::MatrixSpec{{mesh.shape(), shape, job.grid->layout()}, job.dtype};
  };
  sm::GemmProblem problem{matrix(job.m, job.k, job.options.transpose_a),
                          matrix(job.k, job.n, job.options.transpose_b),
                          matrix(job.m, job.n, false)};
  mesh.group().require_memory(
      fmt::format("a product of {} x {} x {}", job.m, job.n, job.k), [&](int rank) {
        // The check's vectors count too.
        double bytes = 32.0 * (job.m + job.n + job.k);
        for (const sm::MatrixSpec& spec : {problem.a, problem.b, problem.c}) {
          bytes += double(element_count(spec.distribution.box(rank).shape)) * size_of(job.dtype);
        }
        return bytes;
      });
  return problem;
}

std::vector<sm::MeshShape> mesh_shapes(int ranks) {
  std::vector<sm::MeshShape> shapes;
  for (int rows = ranks; rows >= 1; --rows) {
    if (ranks % rows == 0) shapes.push_back({{"x", rows}, {"y", ranks / rows}});
  }
  return shapes;
}

/// Infinite if the job is refused on its grid.
double predicted_seconds(const sm::Group& group, const GemmJob& job) {
  try {
    const sm::Mesh mesh(group, job.grid->mesh);
    return choose_gemm(problem_on(mesh, job), cluster_of(mesh.group()), job.options).cost.seconds;
  } catch (const sm::Error&) {
    return INFINITY;
  }
}

/// Granules play the part of ScaLAPACK's block size: a matrix within one stays on one rank, which
/// is fastest where moving it would take longer than multiplying it. If every grid refuses the job,
/// running it on the first gives the reason.
Grid fastest_grid(const sm::Group& group, GemmJob job) {
  const std::vector<sm::MeshShape> shapes = mesh_shapes(group.size());
  Grid best{shapes.front()};
  double least = INFINITY;
  for (const Index granule : {1, 512}) {
    if (granule > 1 && !(job.may_idle_ranks && std::max({job.m, job.n, job.k}) <= granule))
      continue;
    for (const sm::MeshShape& shape : shapes) {
      job.grid = {shape, granule};
      const double seconds = predicted_seconds(group, job);
      if (seconds < least) best = *job.grid;
      least = std::min(least, seconds);
    }
  }
  return best;
}

}  // namespace

sm::Layout Grid::layout() const {
  return {sm::Split("x").in_granules(granule), sm::Split("y").in_granules(granule)};
}

std::string to_string(const Grid& grid) {
  return fmt::format("{}x{}{}", grid.mesh.axes()[0].size, grid.mesh.axes()[1].size,
                     grid.granule > 1 ? fmt::format("/{}", grid.granule) : "");
}

GemmResult run_gemm(const sm::Group& group, GemmJob job, double budget_seconds) {
  if (!job.grid) job.grid = fastest_grid(group, job);
  const sm::Mesh mesh(group, job.grid->mesh);
  const sm::GemmProblem problem = problem_on(mesh, job);
  const auto factor = [&](const sm::MatrixSpec& spec, const std::string& file, std::uint64_t seed) {
    const sm::Layout& layout = spec.distribution.layout();
    if (!file.empty()) return load_npy(mesh, file, layout, job.dtype);
    return uniform(mesh, spec.distribution.shape(), layout, {.seed = seed, .dtype = job.dtype});
  };
  const sm::Tensor a = factor(problem.a, job.a_file, 1), b = factor(problem.b, job.b_file, 2);
  GemmResult result{*job.grid, full(mesh, {job.m, job.n}, job.grid->layout(), NAN, job.dtype)};
  result.choice = sm::GemmPlan(a, b, result.c, job.options).choice();

  sm::reset_pool_peak();
  const Index tiles = sm::pool_usage().live;
  result.timing =
      time_calls(group, [&] { sm::gemm(1, a, b, 0, result.c, job.options); }, {}, budget_seconds);
  result.workspace_bytes = sm::pool_usage().peak - tiles;
  sm::all_reduce(group, std::span(&result.workspace_bytes, 1), sm::Combine::max);
  result.gflops = 2e-9 * job.m * job.n * job.k / result.timing.seconds;
  check_product(a, b, result.c, job.options);
  return result;
}

std::vector<GemmJob> rivals_of(const sm::Group& group, const GemmJob& job, double seconds) {
  using enum sm::Algorithm;
  using enum sm::Dataflow;
  constexpr std::pair<sm::Algorithm, Index> schedules[] = {
      {meshslice, 1}, {meshslice, 2}, {meshslice, 4},  {meshslice, 8}, {meshslice, 16},
      {summa, 0},     {cannon, 0},    {collective, 0}, {wang, 0}};
  std::vector<GemmJob> rivals;
  GemmJob rival = job;
  for (const sm::MeshShape& shape : mesh_shapes(group.size())) {
    rival.grid = {shape, job.grid->granule};
    for (const sm::Dataflow dataflow : {output_stationary, left_stationary, right_stationary}) {
      for (const auto& [algorithm, slices] : schedules) {
        rival.options = {algorithm, dataflow, job.options.transpose_a, job.options.transpose_b,
                         slices};
        if (predicted_seconds(group, rival) <= 2 * seconds) rivals.push_back(rival);
      }
    }
  }
  return rivals;
}

}  // namespace bench
