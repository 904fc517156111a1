#pragma once

#include <span>
#include <vector>

#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/comm/request.hpp"

// Each call here is collective over its group, and has a `start_` form that does not block. Views
// are contiguous (pass `std::span(values)`) and, unless stated, do not overlap. Counts are
// elements, one for each rank, and may be 0; no counts at all mean equal parts. Sums are taken in a
// fixed order, so their bits repeat from run to run.
namespace shardmesh {

using Counts = std::vector<Index>;

/// Ends on no rank before all ranks have begun it.
Request start_barrier(Group group);
inline void barrier(const Group& group) { start_barrier(group).wait(); }

/// Copies `values` from rank `root` to all ranks.
Request start_broadcast(Group group, View values, int root);
inline void broadcast(const Group& group, const View& values, int root) {
  start_broadcast(group, values, root).wait();
}

/// Fills `all` with each rank's `mine`, in rank order. `mine` may be its own part of `all`.
Request start_all_gather(Group group, ConstView mine, View all, Counts counts = {});
inline void all_gather(const Group& group, const ConstView& mine, const View& all,
                       const Counts& counts = {}) {
  start_all_gather(group, mine, all, counts).wait();
}

/// Combines all ranks' `all`, and leaves part r of the result in rank r's `mine`. `mine` may be its
/// own part of `all`.
Request start_reduce_scatter(Group group, ConstView all, View mine, Counts counts = {},
                             Combine how = Combine::sum);
inline void reduce_scatter(const Group& group, const ConstView& all, const View& mine,
                           const Counts& counts = {}, Combine how = Combine::sum) {
  start_reduce_scatter(group, all, mine, counts, how).wait();
}

/// Combines all ranks' `values` in place. Every rank ends with the same bits.
Request start_all_reduce(Group group, View values, Combine how = Combine::sum);
inline void all_reduce(const Group& group, const View& values, Combine how = Combine::sum) {
  start_all_reduce(group, values, how).wait();
}

/// Sends part r of `from` to rank r, and fills part r of `to` from rank r.
Request start_all_to_all(Group group, ConstView from, View to, Counts send_counts = {},
                         Counts receive_counts = {});
inline void all_to_all(const Group& group, const ConstView& from, const View& to,
                       const Counts& send_counts = {}, const Counts& receive_counts = {}) {
  start_all_to_all(group, from, to, send_counts, receive_counts).wait();
}

/// Sends `from` to the rank `distance` further round the ring, and fills `to` from the rank as far
/// back. The distance may be negative.
Request start_shift(Group group, ConstView from, View to, int distance);
inline void shift(const Group& group, const ConstView& from, const View& to, int distance) {
  start_shift(group, from, to, distance).wait();
}

}  // namespace shardmesh
