#include "shardmesh/core/threads.hpp"

#include <omp.h>

#include <atomic>
#include <cstdlib>
#include <exception>

namespace shardmesh {
namespace {

std::atomic<int> chosen_threads = 0;
std::atomic<int> core_share = 0;
thread_local void (*progress_hook)() = nullptr;

int threads_from_environment() {
  const char* value = std::getenv("OMP_NUM_THREADS");
  return value == nullptr ? 0 : std::atoi(value);
}

}  // namespace

int thread_count() {
  static const int requested = threads_from_environment();
  if (omp_in_parallel() != 0) return 1;
  for (const int count : {chosen_threads.load(), requested, core_share.load()}) {
    if (count > 0) return count;
  }
  static const int cores = omp_get_num_procs();
  return cores;
}

void set_thread_count(int threads) { chosen_threads = threads; }

void set_core_share(int cores) { core_share = cores; }

void parallel_for(Index count, FunctionRef<void(Index)> task) {
  const int threads = count > 1 ? thread_count() : 1;
  if (threads == 1) {
    for (Index index = 0; index < count; ++index) {
      task(index);
      make_progress();
    }
    return;
  }
  std::atomic<Index> next = 0;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  try {
    for (Index index = next++; index < count; index = next++) {
      task(index);
      make_progress();
    }
  } catch (...) {
    next = count;
#pragma omp critical(shardmesh_parallel_for)
    if (!failure) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

void make_progress() {
  if (progress_hook != nullptr) progress_hook();
}

bool progress_wanted() { return progress_hook != nullptr; }

void set_progress_hook(void (*hook)()) { progress_hook = hook; }

}  // namespace shardmesh
