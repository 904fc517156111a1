#pragma once

#include <functional>
#include <span>
#include <vector>

#include "comm/reduction_tree.hpp"
#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/comm/request.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"
#include "sparse/message.hpp"

namespace shardmesh::detail {

/// A gradient cut in one part for each rank, and each part in blocks.
class Partition {
 public:
  explicit Partition(std::vector<Range> parts);

  Range part(int owner) const { return parts_[owner]; }
  /// The numbers of an owner's blocks.
  Range numbers(int owner) const { return {first_blocks_[owner], first_blocks_[owner + 1]}; }
  std::span<const Range> blocks() const { return blocks_; }
  std::span<const Range> blocks(int owner) const;

 private:
  std::vector<Range> parts_;
  std::vector<Range> blocks_;
  std::vector<Index> first_blocks_{0};
};

/// The route that promises fewer bytes, if no rank has more than `values` in `bytes`. Bytes on the
/// network count first.
SparseRoute cheaper_route(const Group& group, Index length, Index values, Index bytes);

/// One sum of all ranks' messages. Each call is collective.
class SparseSum {
 public:
  /// Picks what to hand back of an owner's summed part, given as a gradient of its own.
  using Resparsifier = std::function<Selection(std::span<float>)>;

  /// `own` was picked from all blocks of `gradient`, which `scale` times the sum then replaces.
  /// What `own` left out goes to `residual`, unless that is empty.
  SparseSum(Exchange& exchange, const Partition& partition, const Message& own,
            std::span<float> gradient, std::span<float> residual, float scale);

  Request by_all_gather();
  /// Gives each owner its part of the sum.
  Request to_owners();
  /// After `to_owners`, if the other parts are not wanted. Not collective.
  void keep_remaining_residual();
  /// After `to_owners`: gives each rank every part.
  Request from_owners(const Resparsifier& resparsify);

 private:
  /// A message, and the number among all blocks of its first one.
  struct Term {
    const Message* message;
    Index first_block;
  };
  struct Outgoing {
    int peer;
    std::span<const std::byte> bytes;
  };
  struct Incoming {
    int peer;
    std::span<const Range> blocks;
    Message* message;
  };
  /// Two ranks list what passes between them in one order.
  struct Round {
    std::vector<Outgoing> sends;
    std::vector<Incoming> receives;
  };

  /// Calls `arrived` with the number of each receive, in order.
  Request trade(const Round& round, FunctionRef<void(Index)> arrived = {});
  void clear_block(Index block);
  void write_blocks(Range blocks, std::span<const Term> terms, float scale);
  std::vector<Term> terms_of(int owner, std::span<const Message> received) const;
  Message code_part(int owner, const Resparsifier& resparsify) const;

  Exchange& exchange_;
  const Group& group_;
  const ReductionTree tree_;
  const Partition& partition_;
  const Message& own_;
  std::span<float> gradient_;
  std::span<float> residual_;
  float scale_;
  std::vector<std::uint8_t> residual_is_due_;  // For each block.
};

}  // namespace shardmesh::detail
