#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardmesh/core/error.hpp"
#include "shardmesh/gemm/gemm.hpp"
#include "timing.hpp"

namespace bench {

/// How all three matrices are split: as {"x", "y"}, in whole granules.
struct Grid {
  shardmesh::MeshShape mesh;
  shardmesh::Index granule = 1;

  shardmesh::Layout layout() const;
};

/// Such as "2x3", or "2x3/256" with a granule.
std::string to_string(const Grid& grid);

/// One product to time.
struct GemmJob {
  shardmesh::Index m = 0, n = 0, k = 0;
  shardmesh::DType dtype = shardmesh::DType::f32;
  shardmesh::GemmOptions options;
  /// By default the one that the cost model finds fastest.
  std::optional<Grid> grid;
  /// Whether that choice may leave small matrices on one rank.
  bool may_idle_ranks = false;
  /// The factors' files; random numbers if empty.
  std::string a_file, b_file;
};

struct GemmResult {
  Grid grid;
  shardmesh::Tensor c;
  shardmesh::GemmChoice choice;
  Timing timing;
  double gflops = 0;
  /// The most that any rank took beyond its tiles, as measured.
  shardmesh::Index workspace_bytes = 0;
};

/// Times the job on `group`, and checks the result. Collective.
GemmResult run_gemm(const shardmesh::Group& group, GemmJob job,
                    double budget_seconds = usual_budget_seconds);

/// The same product, which has a grid, on every mesh, by every algorithm and dataflow, and by
/// MeshSlice with a range of slice counts. Those that the cost model puts at over twice `seconds`
/// are left out.
std::vector<GemmJob> rivals_of(const shardmesh::Group& group, const GemmJob& job, double seconds);

}  // namespace bench
