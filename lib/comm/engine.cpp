#include "comm/engine.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "comm/exchange_state.hpp"
#include "comm/mpi_call.hpp"
#include "core/fail.hpp"
#include "shardmesh/comm/request.hpp"
#include "shardmesh/core/threads.hpp"

namespace shardmesh {
namespace detail {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Sets a flag for the length of a scope.
class Raised {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

/// Moves what is ready, but gives arithmetic its turn even if a fast peer never lets up. A poll of
/// MPI is a system call, so after one that finds nothing, calls return at once for long enough to
/// hold such polls under 1% of the time.
void poll_sparingly() {
  constexpr int most_rounds = 64;
  Engine& self = engine();
  Clock::time_point start = Clock::now();
  if (start < self.next_poll) return;
  for (int round = 0; round < most_rounds; ++round, start = Clock::now()) {
    if (self.poll()) continue;
    const Clock::time_point end = Clock::now();
    self.next_poll = end + std::min<Clock::duration>(200 * (end - start), 1ms);
    return;
  }
}

void give_way(Clock::duration idle, bool shares_core) {
  if (idle < (shares_core ? 0us : 50us)) return;
  if (idle < (shares_core ? 200us : 2000us)) return std::this_thread::yield();
  // The peer may be stuck in the host's own MPI call, which needs this rank to enter MPI.
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
  std::this_thread::sleep_for(20us);
}

}  // namespace

Engine& engine() {
  // Never destroyed, so that requests in static objects can outlive it.
  thread_local auto* const instance = new Engine;
  return *instance;
}

void Engine::activate(ExchangeState& exchange) {
  active_.push_back(&exchange);
  set_progress_hook(poll_sparingly);
}

void Engine::forget(const ExchangeState& exchange) { std::erase(active_, &exchange); }

void Engine::suspend(const Exchange::Completion& condition, std::coroutine_handle<> waiter) {
  waiters_.push_back({&condition, waiter});
  set_progress_hook(poll_sparingly);
}

void Engine::forget(const Exchange::Completion& condition) {
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.condition == &condition; });
}

bool Engine::poll() {
  // Copying and the resumed coroutines call kernels, which call back here.
  if (advancing_) return false;
  bool moved = advance_exchanges();
  if (!resuming_) moved |= resume_waiters();
  if (active_.empty() && waiters_.empty()) set_progress_hook(nullptr);
  return moved;
}

bool Engine::advance_exchanges() {
  const Raised guard(advancing_);
  bool moved = false;
  std::erase_if(active_, [&](ExchangeState* exchange) {
    moved |= exchange->advance();
    return exchange->idle();
  });
  return moved;
}

bool Engine::resume_waiters() {
  const Raised guard(resuming_);
  bool resumed = false;
  // A coroutine may add and remove waiters. One that this skips has its turn at the next poll.
  for (std::size_t index = 0; index < waiters_.size();) {
    const Waiter waiter = waiters_[index];
    if (!waiter.condition->reached()) {
      ++index;
      continue;
    }
    waiters_.erase(waiters_.begin() + static_cast<std::ptrdiff_t>(index));
    waiter.coroutine.resume();
    resumed = true;
  }
  return resumed;
}

void Engine::wait_until(FunctionRef<bool()> reached) {
  if (reached()) return;
  if (resuming_) fail("a request made a blocking call after a co_await; it must co_await that too");
  const Clock::time_point start = Clock::now();
  for (Clock::time_point last_moved = start; !reached();) {
    if (poll()) {
      last_moved = {};
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (last_moved == Clock::time_point{}) last_moved = now;
    give_way(now - last_moved, shares_core);
  }
  counters.wait_seconds += std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace detail

Counters comm_counters() { return detail::engine().counters; }

bool Request::poll() {
  detail::engine().next_poll = {};
  if (!await_ready()) detail::poll_sparingly();
  await_resume();
  return await_ready();
}

void Request::wait() {
  detail::engine().wait_until([&] { return await_ready(); });
  await_resume();
}

}  // namespace shardmesh
