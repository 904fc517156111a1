#pragma once

#include "report.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/comm/group.hpp"

namespace bench {

struct Timing {
  double seconds = 0;  ///< The median call, on rank 0's clock.
  int calls = 0;
  shardmesh::Counters traffic;  ///< Of an average call; each figure is the largest of any rank.
};

inline constexpr double usual_budget_seconds = 0.3;

/// Times `call` barrier to barrier, after a warm-up: at least five times, and more while the budget
/// lasts. `prepare` runs before each call, outside the timing. Collective.
Timing time_calls(const shardmesh::Group& group, shardmesh::FunctionRef<void()> call,
                  shardmesh::FunctionRef<void()> prepare = {},
                  double budget_seconds = usual_budget_seconds);

/// Reports the ranks, the threads, any oversubscription, and the timing with its traffic.
void report_timing(Report& report, const shardmesh::Group& group, const Timing& timing);

}  // namespace bench
