#include "shardmesh/gemm/planner.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "core/fail.hpp"
#include "gemm/cost_model.hpp"

namespace shardmesh {
namespace {

using namespace gemm_detail;

constexpr Index most_slices = 65536, most_bands = 4096;
constexpr Index default_allowance = 32'000'000;
constexpr int most_ranks_priced = 9;
// A later candidate has to be this much better, so that near ties go to the simpler strategy.
constexpr double clear_gain = 0.995;

/// Work that the profile says would hide behind transfers still counts for something: the real
/// network may be faster, or the core shared.
double score(const GemmCost& cost) { return cost.seconds + 0.5 * cost.busy_seconds; }

bool is_sliced(Algorithm algorithm) {
  return algorithm == Algorithm::meshslice || algorithm == Algorithm::summa;
}

/// Every rank of a small mesh; of a large one, the last and those with the largest tiles.
std::set<int> ranks_to_price(const Geometry& geometry) {
  const int size = geometry.mesh().size();
  std::set<int> ranks{size - 1};
  for (const Operand operand : {A, B, C}) {
    int largest = 0;
    for (int rank = 0; rank < size; ++rank) {
      if (size <= most_ranks_priced) ranks.insert(rank);
      if (geometry.tile_bytes(operand, rank) > geometry.tile_bytes(operand, largest))
        largest = rank;
    }
    ranks.insert(largest);
  }
  return ranks;
}

class Search {
 public:
  Search(const Geometry& geometry, const Cluster& cluster, const GemmOptions& options)
      : geometry_(geometry),
        cluster_(cluster),
        options_(options),
        ranks_(ranks_to_price(geometry)),
        cap_(workspace_cap()) {}

  void explore(Algorithm algorithm, Dataflow dataflow) {
    if (!is_sliced(algorithm)) {
      consider({algorithm, dataflow});
      return;
    }
    for (const bool apart : {false, true}) {
      if (apart && algorithm != Algorithm::meshslice) continue;
      // More bands only cost time, so they are tried while the cap turns down faster candidates.
      Index least_space = std::numeric_limits<Index>::max();
      for (Index bands = 1; bands <= most_bands; bands *= 2) {
        const Sweep sweep = sweep_slices({algorithm, dataflow, 1, 1, bands, apart});
        if (!sweep.lost_to_cap || sweep.least_space > 0.95 * least_space) break;
        least_space = sweep.least_space;
      }
    }
  }

  GemmChoice result() const {
    if (fastest_) return *fastest_;
    if (options_.workspace_bytes > 0) {
      fail("gemm: no plan fits a work space of {} bytes; the smallest found needs {} ({})",
           options_.workspace_bytes, smallest_->cost.workspace_bytes,
           to_string(smallest_->strategy));
    }
    return *smallest_;
  }

 private:
  struct Sweep {
    bool lost_to_cap = false;
    Index least_space = std::numeric_limits<Index>::max();
  };

  Index workspace_cap() const {
    if (options_.workspace_bytes > 0) return options_.workspace_bytes;
    const Algorithm algorithm = options_.algorithm;
    if (algorithm != Algorithm::automatic && !is_sliced(algorithm))
      return std::numeric_limits<Index>::max();
    Index tiles = 0;
    for (const int rank : ranks_) {
      tiles = std::max(tiles, geometry_.tile_bytes(A, rank) + geometry_.tile_bytes(B, rank) +
                                  geometry_.tile_bytes(C, rank));
    }
    return tiles / 2 + default_allowance;
  }

  /// Tries 1, 2, 3, 4, 6, 8, 12 ... slices, until more stop saving either time or needed space.
  Sweep sweep_slices(GemmStrategy strategy) {
    const Index size = std::max<Index>(1, geometry_.size(Pattern::cut_dim(strategy.dataflow)));
    const Index last =
        std::min(size, options_.slices > 0 ? options_.slices : most_slices / strategy.bands);
    Sweep sweep;
    double least_time = std::numeric_limits<double>::infinity();
    double rejected_time = least_time;
    int fruitless = 0;
    for (Index slices = options_.slices > 0 ? last : 1; slices <= last && fruitless < 3;
         slices += std::max<Index>(1, std::bit_floor(static_cast<std::uint64_t>(slices)) / 2)) {
      strategy.slices = slices;
      strategy.block = options_.block > 0
                           ? std::min(options_.block, size)
                           : Pattern::natural_block(geometry_, strategy.dataflow, slices);
      const GemmCost cost = consider(strategy);
      const bool needs_space = sweep.least_space > cap_;
      const bool progress = score(cost) < clear_gain * least_time ||
                            (needs_space && cost.workspace_bytes < 0.95 * sweep.least_space);
      fruitless = progress ? 0 : fruitless + 1;
      least_time = std::min(least_time, score(cost));
      sweep.least_space = std::min(sweep.least_space, cost.workspace_bytes);
      if (cost.workspace_bytes > cap_) rejected_time = std::min(rejected_time, score(cost));
    }
    sweep.lost_to_cap = !fastest_ || rejected_time < clear_gain * score(fastest_->cost);
    return sweep;
  }

  GemmCost consider(const GemmStrategy& strategy) {
    const Pattern pattern(geometry_, strategy);
    GemmChoice choice{strategy};
    choice.strategy.slices = pattern.rounds_per_band();
    GemmCost& worst = choice.cost;
    for (const int rank : ranks_) {
      const GemmCost cost = price(make_schedule(pattern, rank), geometry_, cluster_, rank);
      worst = {std::max(worst.seconds, cost.seconds),
               std::max(worst.busy_seconds, cost.busy_seconds),
               std::max(worst.bytes_sent, cost.bytes_sent),
               std::max(worst.workspace_bytes, cost.workspace_bytes)};
    }
    if (worst.workspace_bytes <= cap_ &&
        (!fastest_ || score(worst) < clear_gain * score(fastest_->cost))) {
      fastest_ = choice;
    }
    if (!smallest_ || worst.workspace_bytes < smallest_->cost.workspace_bytes) smallest_ = choice;
    return worst;
  }

  const Geometry& geometry_;
  const Cluster& cluster_;
  const GemmOptions& options_;
  std::set<int> ranks_;
  Index cap_;
  std::optional<GemmChoice> fastest_, smallest_;
};

void require_sensible(const GemmOptions& options) {
  if (options.slices < 0 || options.slices > most_slices) {
    fail("gemm: {} slices: expected 1 to {}, or 0 for a planned count", options.slices,
         most_slices);
  }
  if (options.block < 0) fail("gemm: the block of {} is negative", options.block);
  if (options.workspace_bytes < 0)
    fail("gemm: the work space of {} is negative", options.workspace_bytes);
  const Algorithm algorithm = options.algorithm;
  if (algorithm == Algorithm::automatic) return;
  if (options.slices > 0 && !is_sliced(algorithm)) {
    fail("gemm: {} takes no slice count", to_string(algorithm));
  }
  if (options.block > 0 && algorithm != Algorithm::meshslice)
    fail("gemm: {} takes no block", to_string(algorithm));
}

}  // namespace

Cluster cluster_of(const Group& group) {
  Cluster cluster{group.profile(), std::vector<int>(group.size())};
  for (int rank = 0; rank < group.size(); ++rank) cluster.nodes[rank] = group.node_of(rank);
  return cluster;
}

GemmChoice choose_gemm(const GemmProblem& problem, const Cluster& cluster,
                       const GemmOptions& options) {
  require_sensible(options);
  const Geometry geometry(problem, options);
  if (std::ssize(cluster.nodes) != geometry.mesh().size()) {
    fail("gemm: the cluster has {} ranks, but the mesh has {}", cluster.nodes.size(),
         geometry.mesh().size());
  }
  std::vector<Algorithm> algorithms{options.algorithm};
  if (options.algorithm == Algorithm::automatic) {
    using enum Algorithm;
    algorithms = {meshslice};
    if (options.slices == 0 && options.block == 0)
      algorithms = {meshslice, collective, wang, cannon, summa};
  } else if (const auto reason =
                 Pattern::refusal(geometry, options.algorithm,
                                  options.dataflow.value_or(Dataflow::output_stationary))) {
    fail("gemm: {}", *reason);
  }

  Search search(geometry, cluster, options);
  for (const Algorithm algorithm : algorithms) {
    using enum Dataflow;
    for (const Dataflow dataflow : {output_stationary, left_stationary, right_stationary}) {
      if (options.dataflow.value_or(dataflow) == dataflow &&
          !Pattern::refusal(geometry, algorithm, dataflow)) {
        search.explore(algorithm, dataflow);
      }
    }
  }
  return search.result();
}

std::string to_string(const GemmStrategy& strategy) {
  std::string text =
      fmt::format("{}, {}-stationary", to_string(strategy.algorithm), to_string(strategy.dataflow));
  if (strategy.algorithm == Algorithm::meshslice) {
    text += strategy.slices == 1
                ? ", 1 slice"
                : fmt::format(", {} slices in blocks of {}", strategy.slices, strategy.block);
  } else if (strategy.slices > 1) {
    text += fmt::format(", {} {}", strategy.slices,
                        strategy.algorithm == Algorithm::summa ? "panels" : "steps");
  }
  if (strategy.own_piece_apart) text += ", own piece apart";
  if (strategy.bands > 1) text += fmt::format(", {} bands", strategy.bands);
  return text;
}

std::string to_string(const GemmChoice& choice) {
  return fmt::format("{}; sends {}, work space {}, predicted {:.3g} ms", to_string(choice.strategy),
                     bytes_to_string(choice.cost.bytes_sent),
                     bytes_to_string(choice.cost.workspace_bytes), choice.cost.seconds * 1e3);
}

}  // namespace shardmesh
