#include "shardmesh/comm/exchange.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "comm/context.hpp"
#include "comm/engine.hpp"
#include "comm/exchange_state.hpp"
#include "comm/mpi_call.hpp"
#include "core/fail.hpp"

namespace shardmesh {
namespace detail {

void Stream::read(Index count, std::byte* packed) {
  const Transfer& transfer = transfers_[head_];
  kernels::pack(transfer.view, {transfer.moved, transfer.moved + count}, transfer.wire, packed);
  step(count);
}

void Stream::write(Index count, const std::byte* packed) {
  const Transfer& transfer = transfers_[head_];
  kernels::unpack(packed, transfer.wire, transfer.view, {transfer.moved, transfer.moved + count},
                  transfer.combine);
  step(count);
}

void fail_on_length(int peer, Index expected_bytes) {
  fail(
      "rank {} sent another length than the {} bytes expected, so the ranks' calls differ; "
      "SHARDMESH_CHECK=1 names them",
      peer, expected_bytes);
}

ExchangeState::ExchangeState(const Group& group) : group_(group), peers_(group.size()) {
  if (!mpi_is_running()) fail("cannot communicate after MPI_Finalize");
  for (int peer = 0; peer < group.size(); ++peer) {
    peers_[peer].exchange = group.context().next_exchange(group.comm_rank(peer));
  }
}

ExchangeState::~ExchangeState() {
  if (idle()) return;
  engine().forget(*this);
  abandon();
}

void ExchangeState::abandon() {
  busy_.clear();
  for (int peer = 0; peer < group_.size(); ++peer) {
    for (auto& stream : peers_[peer].streams) stream.reset();
    group_.context().link(group_.comm_rank(peer)).abandon(peers_[peer].exchange);
  }
}

void ExchangeState::require_posted(TransferId transfer) const {
  if (!transfers_.contains(transfer)) fail("exchange: there is no transfer {}", transfer);
}

TransferId ExchangeState::post(Direction direction, int peer, const View& view,
                               const TransferOptions& options) {
  rethrow_failure();
  if (peer < 0 || peer >= group_.size()) {
    fail("exchange: there is no rank {} in a group of {}", peer, group_.size());
  }
  require_posted(options.after);
  const TransferId id = transfers_.add({.view = view,
                                        .wire = options.wire.value_or(view.dtype),
                                        .combine = options.combine,
                                        .after = options.after,
                                        .size = view.size()});
  const Index bytes = transfers_[id].wire_bytes();
  if (bytes == 0) return id;

  std::unique_ptr<Stream>& stream = peers_[peer].streams[direction];
  if (!stream) {
    Link& link = group_.context().link(group_.comm_rank(peer));
    stream = direction == sending ? link.open_sending(transfers_, peers_[peer].exchange)
                                  : link.open_receiving(transfers_, peers_[peer].exchange);
  }
  if (idle()) engine().activate(*this);
  if (std::find(busy_.begin(), busy_.end(), stream.get()) == busy_.end()) {
    busy_.push_back(stream.get());
  }
  stream->append(id);
  engine().next_poll = {};

  if (peer == group_.rank()) return id;
  if (direction == sending) bytes_sent_ += bytes;
  Counters& counters = engine().counters;
  (direction == sending ? counters.bytes_sent : counters.bytes_received) += bytes;
  if (direction == sending && group_.node_of(peer) != group_.node_of(group_.rank())) {
    counters.network_bytes_sent += bytes;
  }
  return id;
}

TransferId ExchangeState::join(std::span<const TransferId> transfers) {
  for (const TransferId transfer : transfers) require_posted(transfer);
  if (transfers.size() <= 1) return transfers.empty() ? no_transfer : transfers.front();
  return transfers_.add({.joined = {transfers.begin(), transfers.end()}});
}

bool ExchangeState::advance() {
  bool moved = false;
  try {
    for (Stream* stream : busy_) moved |= stream->advance();
    std::erase_if(busy_, [](const Stream* stream) { return stream->idle(); });
  } catch (...) {
    failure_ = std::current_exception();
    abandon();
    return true;
  }
  return moved;
}

void ExchangeState::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace detail

using detail::engine;
using detail::ExchangeState;

Exchange::Exchange(const Group& group) : state_(std::make_unique<ExchangeState>(group)) {}

Exchange::Exchange(const Group& group, std::string_view operation,
                   std::initializer_list<Index> arguments)
    : Exchange(group) {
  if (group.context().checks_calls()) check_call(group, operation, arguments);
}

Exchange::Exchange(Exchange&&) noexcept = default;
Exchange& Exchange::operator=(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

void Exchange::check_call(const Group& group, std::string_view operation,
                          std::initializer_list<Index> arguments) {
  using Call = std::array<char, 192>;
  std::vector<Call> calls(group.size());
  Call own{};
  // An operation may spell out its own arguments.
  const std::string list =
      operation.ends_with(')')
          ? ""
          : fmt::format("({})", fmt::join(arguments.begin(), arguments.end(), ", "));
  fmt::format_to_n(own.data(), own.size() - 1, "{}{}", operation, list);
  Exchange exchange(group);
  const Counters before = engine().counters;
  for (int peer = 0; peer < group.size(); ++peer) {
    exchange.send(peer, std::as_bytes(std::span(own)));
    exchange.receive(peer, std::as_writable_bytes(std::span(calls[peer])));
  }
  // Bytes are counted as they are posted, and these are not the call's own.
  engine().counters = before;
  exchange.all().wait();
  for (int peer = 1; peer < group.size(); ++peer) {
    if (calls[peer] == calls[0]) continue;
    fail("ranks make different calls: rank {} calls {}, but rank {} calls {}", group.comm_rank(0),
         calls[0].data(), group.comm_rank(peer), calls[peer].data());
  }
}

const Group& Exchange::group() const { return state_->group(); }

Index Exchange::bytes_sent() const { return state_->bytes_sent(); }

TransferId Exchange::send(int peer, const ConstView& from, const TransferOptions& options) {
  const View view(const_cast<std::byte*>(from.data), from.dtype, from.shape, from.strides);
  return state_->post(ExchangeState::sending, peer, view, options);
}

TransferId Exchange::receive(int peer, const View& to, const TransferOptions& options) {
  return state_->post(ExchangeState::receiving, peer, to, options);
}

TransferId Exchange::join(std::span<const TransferId> transfers) { return state_->join(transfers); }

Exchange::Completion::~Completion() {
  if (suspended_) engine().forget(*this);
}

bool Exchange::Completion::reached() const {
  return transfer_ ? state_.done(*transfer_) : state_.idle();
}

void Exchange::Completion::wait() const {
  engine().wait_until([&] { return reached(); });
  state_.rethrow_failure();
}

bool Exchange::Completion::await_ready() const {
  // Starts what was just posted, so that it travels while the caller goes on.
  if (!reached()) engine().advance_exchanges();
  return reached();
}

void Exchange::Completion::await_suspend(std::coroutine_handle<> waiter) {
  engine().suspend(*this, waiter);
  suspended_ = true;
}

void Exchange::Completion::await_resume() const { state_.rethrow_failure(); }

}  // namespace shardmesh
