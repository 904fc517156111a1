#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/sparse/method.hpp"

namespace shardmesh {

/// How sparse gradients meet.
enum class SparseRoute : std::uint8_t {
  automatic,   ///< Whichever promises fewer bytes, decided at each call.
  all_gather,  ///< Every rank gets every other rank's values.
  owners       ///< Each part is summed on each node, then by its owner, and handed back.
};

struct ReducerOptions {
  /// For the methods that sample. Give reducers that work side by side different seeds.
  std::uint64_t seed = 0;
  SparseRoute route = SparseRoute::automatic;
};

/// What this rank did in a reduction. Add several to get their totals.
struct ReductionStats {
  Index bytes_sent = 0;
  Index values = 0;
  Index values_sent = 0;
  /// Squared norms before and after compression. Both are 0 where nothing is dropped.
  double gradient_squares = 0;
  double sent_squares = 0;

  double density() const { return values > 0 ? static_cast<double>(values_sent) / values : 1; }
  double variance_ratio() const {
    return gradient_squares > 0 ? sent_squares / gradient_squares : 1;
  }
  ReductionStats& operator+=(const ReductionStats& other);
};

/// All that one rank's reducer carries from call to call.
struct ReducerState {
  std::uint64_t steps = 0;
  /// What error feedback has held back; empty for other methods.
  std::vector<float> residual;
};

/// Sums or averages a gradient of one length over a group, in place, again and again.
///
/// A gradient is a contiguous view (pass `std::span(values)`) of f32, f64 or bf16; compression
/// works in f32. Every rank ends with the same bits. If any rank has a NaN or an infinity, that
/// call compresses nothing, so all ranks see it, and no rank's residual changes. One reduction runs
/// at a time. A request may outlive its reducer.
class GradientReducer {
 public:
  /// Collective. Throws on every rank if a parameter is out of range, or if the method, the route
  /// or the length differs between ranks.
  GradientReducer(Group group, const GradientMethod& method, Index length,
                  const ReducerOptions& options = {});
  /// The same, but the first reduction blocks to agree on the length.
  explicit GradientReducer(Group group, const GradientMethod& method = Dense{},
                           const ReducerOptions& options = {});
  GradientReducer(GradientReducer&&) noexcept = default;
  GradientReducer& operator=(GradientReducer&&) noexcept = default;

  /// Replaces `gradient` with `scale` times the sum over all ranks. Collective.
  Request start_sum(const View& gradient, double scale = 1);
  void sum(const View& gradient, double scale = 1) { start_sum(gradient, scale).wait(); }
  Request start_average(const View& gradient) { return start_sum(gradient, 1.0 / group().size()); }
  void average(const View& gradient) { start_average(gradient).wait(); }

  /// As `sum`, but rank r gets only part r of the result, in its place; the rest of `gradient` is
  /// left unspecified. `counts` are as for the free `reduce_scatter`. Collective.
  Request start_reduce_scatter(const View& gradient, const Counts& counts = {}, double scale = 1);
  void reduce_scatter(const View& gradient, const Counts& counts = {}, double scale = 1) {
    start_reduce_scatter(gradient, counts, scale).wait();
  }

  const Group& group() const;
  /// Of the last finished reduction.
  const ReductionStats& stats() const;

  /// A copy of this rank's state, for a checkpoint. Not collective.
  ReducerState state() const;
  /// Goes on from a saved state, with the bits of an unbroken run. Throws if it is of another
  /// length or not finite. Not collective.
  void restore(const ReducerState& saved);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

/// Rank `rank`'s state among `ranks`, from the states that any number of ranks saved. Saved rank j
/// goes to rank `j % ranks`, so the residuals keep their total. `load(j)` reads saved rank j.
ReducerState inherit_state(int rank, int ranks, int saved_ranks,
                           FunctionRef<ReducerState(int)> load);

}  // namespace shardmesh
