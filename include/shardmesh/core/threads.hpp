#pragma once

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/shape.hpp"

namespace shardmesh {

/// The threads that this rank computes with: the count given to `set_thread_count`, else
/// OMP_NUM_THREADS, else this rank's share of the cores. It is 1 inside a parallel region.
int thread_count();

/// Overrides the thread count of this process; 0 restores the default.
void set_thread_count(int threads);

/// Records this rank's share of the cores. Creating a mesh calls it; until then the share is the
/// whole affinity mask.
void set_core_share(int cores);

/// Runs `task(0)` to `task(count - 1)` on `thread_count()` threads in no fixed order, and rethrows
/// the first exception. The calling thread calls `make_progress` after each of its tasks.
void parallel_for(Index count, FunctionRef<void(Index)> task);

/// Runs `task` over [0, size) in runs of `grain` indices, which do not depend on the thread count.
inline void parallel_ranges(Index size, Index grain, FunctionRef<void(Range)> task) {
  parallel_for(ceil_div(size, grain),
               [&](Index run) { task({run * grain, std::min(size, (run + 1) * grain)}); });
}

/// Advances the transfers that this thread has started, without blocking. A long computation calls
/// it every 100 microseconds or so, which is what overlaps it with communication.
void make_progress();

/// True if `make_progress` has anything to do on this thread.
bool progress_wanted();

/// Sets what `make_progress` calls on this thread; null for nothing. For the exchange engine.
void set_progress_hook(void (*hook)());

}  // namespace shardmesh
