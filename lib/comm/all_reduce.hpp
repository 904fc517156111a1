#pragma once

#include <optional>
#include <vector>

#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/comm/request.hpp"

namespace shardmesh::detail {

struct Reduction {
  Combine how = Combine::sum;
  /// The element type in transit, if it is not the buffer's own. Sums are not kept in it.
  std::optional<DType> wire;
  /// Multiplies the result, before it is rounded.
  double scale = 1;
  /// If given, rank r gets only part r of the result, and the rest of its buffer is work space.
  std::vector<Range> scatter;
};

/// The two exchanges of a reduction: towards the owner of each part, and back. They are opened
/// apart from `reduce`, so that a coroutine can reduce after a `co_await`, and more than once.
struct ReductionChannels {
  ReductionChannels(const Group& group, std::string_view operation,
                    std::initializer_list<Index> arguments)
      : up(group, operation, arguments), down(group, operation) {}

  Index bytes_sent() const { return up.bytes_sent() + down.bytes_sent(); }

  Exchange up, down;
};

/// Combines all ranks' `values`, which have one dimension, in place. Collective.
Request reduce(ReductionChannels& channels, View values, Reduction reduction);

/// `total` elements cut in one balanced part for each rank, on whole cache lines.
std::vector<Range> balanced_parts(Index total, int ranks);

}  // namespace shardmesh::detail
