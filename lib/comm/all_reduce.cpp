#include <bit>
#include <deque>

#include "comm/parts.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh {
namespace {

using detail::ring_neighbour;

// Up to here the number of steps matters more than the bytes.
constexpr Index short_bytes = Index{16} << 10;
constexpr Index piece_bytes = Index{120} << 10;

/// Recursive doubling, after the ranks beyond a power of two have handed in their values.
Request reduce_short(Exchange& exchange, View values, Combine how) {
  const int rank = exchange.group().rank(), size = exchange.group().size();
  const int paired = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= paired) {
    exchange.receive(rank - paired, values, {.after = exchange.send(rank - paired, values)});
    co_await exchange.all();
    co_return;
  }
  const bool has_guest = rank + paired < size;
  if (has_guest) {
    exchange.receive(rank + paired, values, {.combine = how});
    co_await exchange.all();
  }
  const Buffer buffer(values.bytes());
  View own = values, other(buffer.data(), values.dtype, values.size());
  for (int bit = 1; bit < paired; bit *= 2) {
    exchange.send(rank ^ bit, own);
    exchange.receive(rank ^ bit, other);
    co_await exchange.all();
    // Both ranks put the operands in one order, so that even their NaNs agree.
    if ((rank & bit) != 0) std::swap(own, other);
    kernels::combine(other, own, how);
  }
  if (own.data != values.data) kernels::copy(own, values);
  if (has_guest) {
    exchange.send(rank + paired, values);
    co_await exchange.all();
  }
}

/// Each rank combines one piece of each segment and hands it round while it is still in cache.
Request reduce_long(Exchange& scatter, Exchange& gather, View values, Combine how) {
  const Group& group = scatter.group();
  const Index segments = ceil_div(values.bytes(), piece_bytes * group.size());
  const auto piece = [&](Index segment, int rank) {
    const Range whole = balanced_part({0, values.size()}, segments, segment, 16);
    return values.part(balanced_part(whole, group.size(), rank, 16));
  };
  // A network needs enough in flight to cover its round trip; a node does best with little.
  bool one_node = true;
  for (int rank = 1; rank < group.size(); ++rank)
    one_node &= group.node_of(rank) == group.node_of(0);
  const Index lead = one_node ? 2 : 32;

  std::deque<TransferId> combined;
  for (Index segment = 0; segment < segments + lead; ++segment) {
    if (segment < segments) {
      TransferId previous = no_transfer;
      for (int step = 1; step < group.size(); ++step) {
        const int owner = ring_neighbour(group, step), source = ring_neighbour(group, -step);
        scatter.send(owner, piece(segment, owner));
        previous = scatter.receive(source, piece(segment, group.rank()),
                                   {.combine = how, .after = previous});
        gather.receive(owner, piece(segment, owner));
      }
      combined.push_back(previous);
    }
    if (segment < lead) continue;
    co_await scatter.done(combined.front());
    combined.pop_front();
    for (int step = 1; step < group.size(); ++step) {
      gather.send(ring_neighbour(group, -step), piece(segment - lead, group.rank()));
    }
  }
  co_await scatter.all();
  co_await gather.all();
}

}  // namespace

Request start_all_reduce(Group group, View values, Combine how) {
  Exchange exchange(group, "all_reduce",
                    {values.size(), static_cast<Index>(values.dtype), static_cast<Index>(how)});
  values = detail::flat("all_reduce", values);
  if (group.size() == 1) co_return;
  if (values.bytes() <= short_bytes) {
    co_await reduce_short(exchange, values, how);
  } else {
    Exchange gather(group, "all_reduce");
    co_await reduce_long(exchange, gather, values, how);
  }
}

}  // namespace shardmesh
