#include "shardmesh/gemm/gemm.hpp"

#include <algorithm>
#include <list>

#include "comm/call_checks.hpp"
#include "core/blocks.hpp"
#include "core/fail.hpp"
#include "gemm/executor.hpp"
#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "tensor/faults.hpp"

namespace shardmesh {
namespace {

using namespace gemm_detail;

constexpr std::size_t kept_plans = 256;

MatrixSpec spec_of(const Tensor& tensor) { return {tensor.distribution(), tensor.dtype()}; }

GemmProblem problem_of(const Tensor& a, const Tensor& b, const Tensor& c) {
  if (a.mesh() != c.mesh() || b.mesh() != c.mesh()) {
    fail("gemm: A, B and C are on different meshes: {}; {}; {}", to_string(a.mesh().shape()),
         to_string(b.mesh().shape()), to_string(c.mesh().shape()));
  }
  return {spec_of(a), spec_of(b), spec_of(c)};
}

/// A factor's tile, moved into `spare` if writing C could change it.
ConstMatrix safe_from(const ConstMatrix& c, const Tensor& factor, Buffer& spare) {
  const ConstMatrix tile = factor.tile().matrix();
  if (!addresses_overlap(tile, c)) return tile;
  spare = Buffer(factor.tile().bytes());
  const Matrix copy = spare.matrix(tile.dtype, tile.rows, tile.cols);
  kernels::copy(tile, copy);
  return copy;
}

}  // namespace

struct GemmPlan::State {
  GemmOptions options;
  Cluster cluster;
  int rank;
  Geometry geometry;
  GemmChoice choice;
  Schedule schedule;
};

GemmPlan::GemmPlan(const Tensor& a, const Tensor& b, const Tensor& c, const GemmOptions& options) {
  const GemmProblem problem = problem_of(a, b, c);
  const Group& group = c.mesh().group();
  Cluster cluster = cluster_of(group);

  thread_local std::list<std::shared_ptr<const State>> recent;
  const auto found = std::find_if(recent.begin(), recent.end(), [&](const auto& state) {
    return state->geometry.problem() == problem && state->options == options &&
           state->rank == group.rank() && state->cluster == cluster;
  });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
    state_ = recent.front();
    return;
  }

  const GemmChoice choice = choose_gemm(problem, cluster, options);
  auto state = std::make_shared<State>(
      State{options, std::move(cluster), group.rank(), {problem, options}, choice});
  const Geometry& geometry = state->geometry;
  group.require_memory("gemm: the matrices and the work space", [&](int rank) {
    return double(geometry.tile_bytes(A, rank) + geometry.tile_bytes(B, rank) +
                  geometry.tile_bytes(C, rank) + choice.cost.workspace_bytes);
  });
  state->schedule = make_schedule(Pattern(geometry, choice.strategy), group.rank());
  recent.push_front(state_ = std::move(state));
  if (recent.size() > kept_plans) recent.pop_back();
}

const GemmChoice& GemmPlan::choice() const { return state_->choice; }

void GemmPlan::run(double alpha, const Tensor& a, const Tensor& b, double beta,
                   const Tensor& c) const {
  const Geometry& geometry = state_->geometry;
  if (problem_of(a, b, c) != geometry.problem()) {
    fail("gemm: this plan is for other matrices than {} times {} into {}", to_string(a),
         to_string(b), to_string(c));
  }
  const Group& group = c.mesh().group();
  if (detail::checks_calls(group)) {
    const Exchange opened(
        group,
        fmt::format("gemm({}{}, alpha {}, beta {}, {})", geometry.transposed(A) ? 't' : 'n',
                    geometry.transposed(B) ? 't' : 'n', alpha, beta, to_string(choice().strategy)));
  }
  raise_deferred_faults(c.mesh());
  const View& output = c.mutable_tile();
  if (alpha == 0 || geometry.size(K) == 0) return kernels::scale(output, beta);

  Buffer spare_a, spare_b;
  const Matrix tile = output.matrix();
  const Tiles tiles{safe_from(tile, a, spare_a), safe_from(tile, b, spare_b), tile};
  if (group.rank() == state_->rank)
    return execute(state_->schedule, geometry, group, tiles, alpha, beta);
  // A mesh of the same shape with its ranks in another order.
  execute(make_schedule(Pattern(geometry, choice().strategy), group.rank()), geometry, group, tiles,
          alpha, beta);
}

}  // namespace shardmesh
