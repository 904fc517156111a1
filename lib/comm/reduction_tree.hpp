#pragma once

#include <span>
#include <vector>

#include "shardmesh/comm/group.hpp"

namespace shardmesh::detail {

/// The number of nodes that a group's ranks lie on.
int node_count(const Group& group);

/// This rank's place in the tree that carries each owner's part of a reduction. On every other node
/// one rank sums the node's values and alone talks to the owner, so a part crosses the network once
/// each way for each node. The ranks of a node take turns at that.
class ReductionTree {
 public:
  explicit ReductionTree(const Group& group);

  /// The next rank on the way to `owner`, who must be another rank.
  int parent(int owner) const { return parents_[owner]; }
  /// The ranks whose parent this one is, those of its own node first.
  std::span<const int> children(int owner) const {
    if (owner == rank_) return children_;
    return std::span(children_).first(parents_[owner] == owner && !is_near(owner) ? near_ : 0);
  }
  /// Whether a rank is on this rank's node.
  bool is_near(int rank) const { return nodes_[rank] == nodes_[rank_]; }

 private:
  int rank_;
  std::vector<int> nodes_;
  std::vector<int> parents_;
  std::vector<int> children_;  // In this rank's own tree.
  std::size_t near_ = 0;       // How many of them are on this node.
};

}  // namespace shardmesh::detail
