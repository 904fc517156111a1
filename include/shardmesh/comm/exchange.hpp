#pragma once

#include <coroutine>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/kernels/copy.hpp"

namespace shardmesh {

using kernels::Combine;

namespace detail {
class ExchangeState;
}

/// Names a send or a receive within its Exchange.
using TransferId = int;

/// As a TransferId: nothing to wait for.
inline constexpr TransferId no_transfer = -1;

struct TransferOptions {
  /// How received values meet those in the view. To keep a sum's order fixed, make each receive
  /// into one place come `after` the one before.
  Combine combine = Combine::replace;
  /// The element type in transit, if it is not the view's own. Both ends must agree on it.
  std::optional<DType> wire;
  /// The view is not touched until this earlier transfer is done.
  TransferId after = no_transfer;
};

/// A private, ordered stream each way between every two ranks of a group, a rank and itself
/// included. All communication in the library is built from it.
///
/// The n-th send to a peer matches that peer's n-th receive from this rank. The two views hold the
/// same number of elements, taken in row-major order, in any shapes and strides. Empty transfers
/// are skipped. A send may have to wait until its receive is posted and free to start, and holds up
/// later sends to that peer meanwhile. Exchanges never hold up each other.
///
/// Destruction abandons what is unfinished, without blocking; wait for `all` before it.
class Exchange {
 public:
  /// Every rank of `group` opens it, and any two ranks open their common exchanges in one order,
  /// so a coroutine must open it before its first `co_await`. Opening sends nothing, unless calls
  /// are being checked: then `operation` and `arguments` must agree, or all ranks throw.
  Exchange(const Group& group, std::string_view operation,
           std::initializer_list<Index> arguments = {});
  Exchange(Exchange&&) noexcept;
  Exchange& operator=(Exchange&&) noexcept;
  ~Exchange();

  const Group& group() const;
  /// The bytes of all sends to other ranks that were posted so far.
  Index bytes_sent() const;

  /// Posts a send, which starts at the next poll or wait. It is done when `from` may change.
  TransferId send(int peer, const ConstView& from, const TransferOptions& options = {});
  /// Posts a receive. It is done when the values are in `to`.
  TransferId receive(int peer, const View& to, const TransferOptions& options = {});
  /// Something to come `after` that is done when all of `transfers` are.
  TransferId join(std::span<const TransferId> transfers);

  /// A condition to `co_await` or to `wait` for. Both throw if a transfer failed, as it does on the
  /// receiving rank if the two ends disagree on its length.
  class [[nodiscard]] Completion {
   public:
    Completion(const Completion&) = delete;
    Completion& operator=(const Completion&) = delete;
    ~Completion();

    /// Whether it holds now, without polling.
    bool reached() const;
    void wait() const;

    bool await_ready() const;
    void await_suspend(std::coroutine_handle<> waiter);
    void await_resume() const;

   private:
    friend Exchange;
    Completion(detail::ExchangeState& state, std::optional<TransferId> transfer)
        : state_(state), transfer_(transfer) {}

    detail::ExchangeState& state_;
    std::optional<TransferId> transfer_;
    bool suspended_ = false;
  };

  /// That one transfer is done.
  Completion done(TransferId transfer) const { return {*state_, transfer}; }
  /// That everything posted is done, and has left this rank.
  Completion all() const { return {*state_, std::nullopt}; }

 private:
  explicit Exchange(const Group& group);
  static void check_call(const Group& group, std::string_view operation,
                         std::initializer_list<Index> arguments);

  std::unique_ptr<detail::ExchangeState> state_;
};

}  // namespace shardmesh
