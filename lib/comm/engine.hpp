#pragma once

#include <chrono>
#include <coroutine>
#include <vector>

#include "shardmesh/comm/counters.hpp"
#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/core/function_ref.hpp"

namespace shardmesh::detail {

/// Drives one thread's exchanges, whatever their communicators, and resumes the coroutines that
/// wait for them.
class Engine {
 public:
  /// Adds an exchange that has work to do. It stays until `forget`, or until it is idle.
  void activate(ExchangeState& exchange);
  void forget(const ExchangeState& exchange);

  void suspend(const Exchange::Completion& condition, std::coroutine_handle<> waiter);
  void forget(const Exchange::Completion& condition);

  /// Moves what can be moved now, and says whether anything did.
  bool poll();
  /// The part of `poll` that resumes no coroutine.
  bool advance_exchanges();
  /// Polls until `reached` holds, giving way to other processes while nothing moves.
  void wait_until(FunctionRef<bool()> reached);

  Counters counters;
  /// The bytes of the MPI messages that streams have posted and not yet finished with.
  Index posted_message_bytes = 0;
  /// Until then, arithmetic does not poll. Posting a transfer resets it.
  std::chrono::steady_clock::time_point next_poll;
  /// Whether other ranks are known to need this rank's core.
  bool shares_core = false;

 private:
  struct Waiter {
    const Exchange::Completion* condition;
    std::coroutine_handle<> coroutine;
  };

  bool resume_waiters();

  std::vector<ExchangeState*> active_;  // Oldest first.
  std::vector<Waiter> waiters_;
  bool advancing_ = false;
  bool resuming_ = false;
};

/// The calling thread's engine.
Engine& engine();

}  // namespace shardmesh::detail
