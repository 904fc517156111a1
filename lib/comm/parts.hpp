#pragma once

#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "shardmesh/comm/collectives.hpp"

// What the collectives share in reading their arguments.
namespace shardmesh::detail {

/// A contiguous view, with one dimension.
template <class Byte>
BasicView<Byte> flat(std::string_view operation, const BasicView<Byte>& view) {
  if (!view.contiguous()) fail("{}: the buffer is not contiguous", operation);
  return {view.data, view.dtype, view.size()};
}

/// The rank `distance` further round the ring.
inline int ring_neighbour(const Group& group, Index distance) {
  return static_cast<int>((group.rank() + distance % group.size() + group.size()) % group.size());
}

/// A buffer of `total` elements, cut in one range for each rank.
std::vector<Range> cut_by_counts(std::string_view operation, const Group& group, Index total,
                                 const Counts& counts);

}  // namespace shardmesh::detail
