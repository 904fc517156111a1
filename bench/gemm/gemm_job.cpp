#include "gemm/gemm_job.hpp"

#include <fmt/core.h>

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
    return sm::MatrixSpec{{mesh.shape(), shape, {"x", "y"}}, job.dtype};
  };
  const sm::GemmProblem problem{matrix(job.m, job.k, job.options.transpose_a),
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

/// Infinite if the job is refused on that mesh.
double predicted_seconds(const sm::Mesh& mesh, const GemmJob& job) {
  try {
    return choose_gemm(problem_on(mesh, job), cluster_of(mesh.group()), job.options).cost.seconds;
  } catch (const sm::Error&) {
    return INFINITY;
  }
}

/// If all refuse the job, any of them: running it there gives the reason.
sm::MeshShape fastest_mesh(const sm::Group& group, const GemmJob& job) {
  const std::vector<sm::MeshShape> shapes = mesh_shapes(group.size());
  std::vector<double> seconds;
  seconds.reserve(shapes.size());
  for (const sm::MeshShape& shape : shapes)
    seconds.push_back(predicted_seconds({group, shape}, job));
  return shapes[std::min_element(seconds.begin(), seconds.end()) - seconds.begin()];
}

}  // namespace

std::string GemmResult::mesh_name() const {
  return fmt::format("{}x{}", c.mesh().size("x"), c.mesh().size("y"));
}

GemmResult run_gemm(const sm::Group& group, const GemmJob& job, double budget_seconds) {
  const sm::Mesh mesh(group, job.mesh ? *job.mesh : fastest_mesh(group, job));
  const sm::GemmProblem problem = problem_on(mesh, job);
  const auto factor = [&](const sm::MatrixSpec& spec, const std::string& file, std::uint64_t seed) {
    const sm::Layout& layout = spec.distribution.layout();
    if (!file.empty()) return load_npy(mesh, file, layout, job.dtype);
    return uniform(mesh, spec.distribution.shape(), layout, {.seed = seed, .dtype = job.dtype});
  };
  const sm::Tensor a = factor(problem.a, job.a_file, 1), b = factor(problem.b, job.b_file, 2);
  GemmResult result{full(mesh, {job.m, job.n}, {"x", "y"}, NAN, job.dtype)};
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
    rival.mesh = shape;
    for (const sm::Dataflow dataflow : {output_stationary, left_stationary, right_stationary}) {
      for (const auto& [algorithm, slices] : schedules) {
        rival.options = {algorithm, dataflow, job.options.transpose_a, job.options.transpose_b,
                         slices};
        if (predicted_seconds({group, shape}, rival) <= 2 * seconds) rivals.push_back(rival);
      }
    }
  }
  return rivals;
}

}  // namespace bench
