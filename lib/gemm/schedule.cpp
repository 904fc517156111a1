#include "gemm/schedule.hpp"

#include <algorithm>

#include "gemm/input_feed.hpp"
#include "gemm/output_drain.hpp"

namespace shardmesh::gemm_detail {
namespace {

/// The round's band of a stationary A or B.
Place stationary_factor(const Draft& draft, Operand operand, Index round) {
  Place place{operand};
  for (const Dim dim : {K, operand == A ? M : N}) {
    const Index origin = draft.geometry.range(operand, dim, draft.rank).begin;
    (draft.geometry.stored_dim(operand, dim) == 0 ? place.rows : place.cols) =
        Runs::of(draft.pattern.work(draft.rank, dim, round).relative_to(origin));
  }
  return place;
}

/// The parts in the order that hides most transfers: those whose factors are here come first, and
/// those whose sums stay here come last.
std::vector<Stripes> ordered_parts(const Draft& draft, Index round) {
  std::vector<Stripes> parts = draft.pattern.parts(draft.rank, round);
  const auto lateness = [&](const Stripes& part) {
    int score = 0;
    for (const Operand operand : {A, B, C}) {
      if (operand == draft.pattern.stationary()) continue;
      if (draft.held_cut(operand, draft.rank).contains(part.hull())) score += operand == C ? 1 : -1;
    }
    return score;
  };
  std::stable_sort(parts.begin(), parts.end(),
                   [&](const Stripes& a, const Stripes& b) { return lateness(a) < lateness(b); });
  return parts;
}

}  // namespace

Schedule make_schedule(const Pattern& pattern, int rank) {
  Draft draft(pattern, rank);
  std::optional<InputFeed> feeds[2];
  for (const Operand operand : {A, B}) {
    if (operand != pattern.stationary()) feeds[operand].emplace(draft, operand);
  }
  const auto open_inputs = [&](Index round) {
    for (auto& feed : feeds) {
      if (feed && round < pattern.rounds()) feed->open(round);
    }
  };
  const std::unique_ptr<OutputDrain> output = make_output_drain(draft);

  open_inputs(0);
  for (Index round = 0; round < pattern.rounds(); ++round) {
    open_inputs(round + 1);
    output->open(round);
    for (const Stripes& part : ordered_parts(draft, round)) {
      const auto factor = [&](Operand operand) {
        return feeds[operand] ? feeds[operand]->read(round, part)
                              : stationary_factor(draft, operand, round);
      };
      const Place a = factor(A), b = factor(B);
      const auto [c, keep] = output->target(part);
      draft.add(Product{a, b, c, keep});
      output->written(part);
    }
    output->close(round);
  }
  for (auto& feed : feeds) {
    if (feed) feed->close();
  }
  return std::move(draft.schedule);
}

}  // namespace shardmesh::gemm_detail
