#include "shardmesh/comm/collectives.hpp"

#include "comm/call_checks.hpp"
#include "comm/parts.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh {

using detail::check_arguments;
using detail::check_lengths;
using detail::cut_by_counts;
using detail::flat;
using detail::ring_neighbour;

namespace {

constexpr Index segment_bytes = Index{256} << 10;

void require_same_type(std::string_view operation, DType a, DType b) {
  if (a != b) fail("{}: the buffers hold {} and {}", operation, to_string(a), to_string(b));
}

/// Each rank's part of `all`. Gives both views one dimension.
template <class Mine, class All>
std::vector<Range> checked_parts(std::string_view operation, const Group& group, Mine& mine,
                                 All& all, const Counts& counts) {
  std::vector<Range> parts;
  check_arguments(group, operation, [&] {
    mine = flat(operation, mine);
    all = flat(operation, all);
    require_same_type(operation, mine.dtype, all.dtype);
    parts = cut_by_counts(operation, group, all.size(), counts);
    if (mine.size() == parts[group.rank()].size()) return;
    fail("{}: rank {} passed {} elements, but its count is {}", operation, group.rank(),
         mine.size(), parts[group.rank()].size());
  });
  return parts;
}

/// A binomial tree takes the fewest steps.
void post_tree_broadcast(Exchange& exchange, const View& values, int root) {
  const Group& group = exchange.group();
  const int place = ring_neighbour(group, -root);
  TransferId arrival = no_transfer;
  for (Index reach = 1; reach < group.size(); reach *= 2) {
    if (place >= reach && place < 2 * reach) {
      arrival = exchange.receive(ring_neighbour(group, -reach), values);
    } else if (place < reach && place + reach < group.size()) {
      exchange.send(ring_neighbour(group, reach), values, {.after = arrival});
    }
  }
}

/// A chain of segments sends each byte once from each rank.
void post_chain_broadcast(Exchange& exchange, const View& values, int root) {
  const Group& group = exchange.group();
  const int place = ring_neighbour(group, -root);
  const Index segments = ceil_div(values.bytes(), segment_bytes);
  for (Index index = 0; index < segments; ++index) {
    const View segment = values.part(balanced_part({0, values.size()}, segments, index));
    const TransferId arrival =
        place > 0 ? exchange.receive(ring_neighbour(group, -1), segment) : no_transfer;
    if (place + 1 < group.size())
      exchange.send(ring_neighbour(group, 1), segment, {.after = arrival});
  }
}

}  // namespace

std::vector<Range> detail::cut_by_counts(std::string_view operation, const Group& group,
                                         Index total, const Counts& counts) {
  if (counts.empty() && total % group.size() != 0) {
    fail("{}: {} elements do not divide among {} ranks; pass their counts", operation, total,
         group.size());
  }
  if (!counts.empty() && std::ssize(counts) != group.size()) {
    fail("{}: {} counts for {} ranks", operation, counts.size(), group.size());
  }
  std::vector<Range> parts;
  parts.reserve(group.size());
  Index end = 0;
  for (int rank = 0; rank < group.size(); ++rank) {
    const Index count = counts.empty() ? total / group.size() : counts[rank];
    if (count < 0 || count > total) {
      fail("{}: rank {}'s count is {}, for a buffer of {} elements", operation, rank, count, total);
    }
    parts.push_back({end, end + count});
    end += count;
  }
  if (end != total) {
    fail("{}: the counts add up to {}, but the buffer holds {} elements", operation, end, total);
  }
  return parts;
}

Request start_barrier(Group group) {
  Exchange exchange(group, "barrier");
  std::byte sent[1] = {}, received[1];
  TransferId heard = no_transfer;
  for (Index reach = 1; reach < group.size(); reach *= 2) {
    exchange.send(ring_neighbour(group, reach), std::span(sent), {.after = heard});
    heard = exchange.receive(ring_neighbour(group, -reach), std::span(received), {.after = heard});
  }
  co_await exchange.all();
}

Request start_broadcast(Group group, View values, int root) {
  check_arguments(group, "broadcast", [&] { values = flat("broadcast", values); });
  Exchange exchange(group, "broadcast", {values.bytes(), root});
  if (root < 0 || root >= group.size()) {
    fail("broadcast: there is no rank {} in a group of {}", root, group.size());
  }
  if (values.bytes() < segment_bytes * group.size() / 2) {
    post_tree_broadcast(exchange, values, root);
  } else {
    post_chain_broadcast(exchange, values, root);
  }
  co_await exchange.all();
}

Request start_all_gather(Group group, ConstView mine, View all, Counts counts) {
  constexpr std::string_view name = "all_gather";
  const std::vector<Range> parts = checked_parts(name, group, mine, all, counts);
  Exchange exchange(group, name, {all.size(), static_cast<Index>(all.dtype)});
  check_lengths(
      group, name, [&](int) { return mine.size(); }, [&](int rank) { return parts[rank].size(); });
  for (int step = 1; step <= group.size(); ++step) {
    const int source = ring_neighbour(group, -step);
    exchange.send(ring_neighbour(group, step), mine);
    exchange.receive(source, all.part(parts[source]));
  }
  co_await exchange.all();
}

Request start_reduce_scatter(Group group, ConstView all, View mine, Counts counts, Combine how) {
  constexpr std::string_view name = "reduce_scatter";
  const std::vector<Range> parts = checked_parts(name, group, mine, all, counts);
  Exchange exchange(group, name,
                    {all.size(), static_cast<Index>(all.dtype), static_cast<Index>(how)});
  check_lengths(
      group, name, [&](int rank) { return parts[rank].size(); }, [&](int) { return mine.size(); });

  const DType sum_type = group.size() > 2 ? accumulator_of(mine.dtype) : mine.dtype;
  const Buffer wider(sum_type == mine.dtype ? 0 : mine.size() * size_of(sum_type));
  const View sums = wider.size() > 0 ? View(wider.data(), sum_type, mine.size()) : mine;
  // In segments, so that a sum stays in cache, and no peer waits for another's whole part.
  const Index segment = segment_bytes / size_of(all.dtype);
  for (Index begin = 0, unsent = 1; unsent > 0; begin += segment) {
    const auto piece = [&](Range part) {
      return intersect(part, {part.begin + begin, part.begin + begin + segment});
    };
    TransferId previous = no_transfer;
    unsent = 0;
    for (int step = 0; step < group.size(); ++step) {
      const int owner = ring_neighbour(group, step);
      exchange.send(owner, all.part(piece(parts[owner])));
      previous = exchange.receive(ring_neighbour(group, -step), sums.part(piece({0, mine.size()})),
                                  {step == 0 ? Combine::replace : how, all.dtype, previous});
      unsent = std::max(unsent, parts[owner].size() - begin - segment);
    }
  }
  co_await exchange.all();
  if (wider.size() > 0) kernels::copy(sums, mine);
}

Request start_all_to_all(Group group, ConstView from, View to, Counts send_counts,
                         Counts receive_counts) {
  constexpr std::string_view name = "all_to_all";
  std::vector<Range> sent, received;
  check_arguments(group, name, [&] {
    from = flat(name, from);
    to = flat(name, to);
    require_same_type(name, from.dtype, to.dtype);
    sent = cut_by_counts(name, group, from.size(), send_counts);
    received = cut_by_counts(name, group, to.size(), receive_counts);
  });
  Exchange exchange(group, name, {static_cast<Index>(from.dtype)});
  check_lengths(
      group, name, [&](int rank) { return sent[rank].size(); },
      [&](int rank) { return received[rank].size(); });
  for (int step = 1; step <= group.size(); ++step) {
    const int target = ring_neighbour(group, step), source = ring_neighbour(group, -step);
    exchange.send(target, from.part(sent[target]));
    exchange.receive(source, to.part(received[source]));
  }
  co_await exchange.all();
}

Request start_shift(Group group, ConstView from, View to, int distance) {
  constexpr std::string_view name = "shift";
  check_arguments(group, name, [&] { require_same_type(name, from.dtype, to.dtype); });
  Exchange exchange(group, name, {static_cast<Index>(from.dtype), distance});
  const int target = ring_neighbour(group, distance);
  const int source = ring_neighbour(group, -Index{distance});
  check_lengths(
      group, name, [&](int rank) { return rank == target ? from.size() : 0; },
      [&](int rank) { return rank == source ? to.size() : 0; });
  exchange.send(target, from);
  exchange.receive(source, to);
  co_await exchange.all();
}

}  // namespace shardmesh
