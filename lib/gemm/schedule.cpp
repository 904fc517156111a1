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

struct Task {
  Index round;
  Stripes part;
  bool floats;  ///< It needs no transfer.
};

/// Joins floating neighbours, since each product costs a pass over the stationary tile.
void join_floating(std::vector<Task>& tasks) {
  for (std::size_t i = 1; i < tasks.size(); ++i) {
    const Range before = tasks[i - 1].part.hull(), after = tasks[i].part.hull();
    if (!tasks[i - 1].floats || !tasks[i].floats || before.end != after.begin) continue;
    tasks[i - 1].part = {{before.begin, after.end}};
    tasks.erase(tasks.begin() + static_cast<std::ptrdiff_t>(i--));
  }
}

/// For each round, the products to run in it, ordered to hide the most: parts whose factors are
/// here come first, and those whose sums stay here last. A part that needs no transfer at all also
/// moves by a round, to cover the first slice's way in or the last slice's way out.
std::vector<std::vector<Task>> order_tasks(const Draft& draft, const OutputDrain& output) {
  const Pattern& pattern = draft.pattern;
  std::vector<std::vector<Task>> rounds(pattern.rounds());
  for (Index round = 0; round < pattern.rounds(); ++round) {
    for (const Stripes& part : pattern.parts(draft.rank, round)) {
      bool floats = pattern.strategy().own_piece_apart && output.is_in_place(round, part);
      for (const Operand operand : {A, B}) {
        floats &= operand == pattern.stationary() ||
                  draft.holds(operand, draft.rank,
                              pattern.work(draft.rank, pattern.free_dim(operand), round), part);
      }
      const Index first = round - round % pattern.rounds_per_band();
      const Index wanted = round + (!floats ? 0 : output.sends() ? 1 : -1);
      rounds[std::clamp(wanted, first, first + pattern.rounds_per_band() - 1)].push_back(
          {round, part, floats});
    }
  }
  const auto lateness = [&](const Task& task) {
    int score = 0;
    for (const Operand operand : {A, B, C}) {
      if (operand == pattern.stationary()) continue;
      if (draft.held_cut(operand, draft.rank).contains(task.part.hull()))
        score += operand == C ? 1 : -1;
    }
    return score;
  };
  for (std::vector<Task>& tasks : rounds) {
    std::stable_sort(tasks.begin(), tasks.end(),
                     [&](const Task& a, const Task& b) { return lateness(a) < lateness(b); });
    join_floating(tasks);
  }
  return rounds;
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
  const auto factor = [&](Operand operand, const Task& task) {
    return feeds[operand] ? feeds[operand]->read(task.round, task.part)
                          : stationary_factor(draft, operand, task.round);
  };
  const std::unique_ptr<OutputDrain> output = make_output_drain(draft);
  const std::vector<std::vector<Task>> tasks = order_tasks(draft, *output);

  open_inputs(0);
  for (Index round = 0; round < pattern.rounds(); ++round) {
    open_inputs(round + 1);
    output->open(round);
    for (const Task& task : tasks[round]) {
      const Place a = factor(A, task), b = factor(B, task);
      const auto [c, keep] = output->target(task.round, task.part);
      draft.add(Product{a, b, c, keep});
      if (task.round == round) output->written(task.part);
    }
    output->close(round);
  }
  for (auto& feed : feeds) {
    if (feed) feed->close();
  }
  return std::move(draft.schedule);
}

}  // namespace shardmesh::gemm_detail
