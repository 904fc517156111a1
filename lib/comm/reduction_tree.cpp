#include "comm/reduction_tree.hpp"

#include <algorithm>
#include <map>

#include "comm/parts.hpp"

namespace shardmesh::detail {

int node_count(const Group& group) {
  std::vector<int> nodes(group.size());
  for (int rank = 0; rank < group.size(); ++rank) nodes[rank] = group.node_of(rank);
  std::sort(nodes.begin(), nodes.end());
  return static_cast<int>(std::unique(nodes.begin(), nodes.end()) - nodes.begin());
}

ReductionTree::ReductionTree(const Group& group)
    : rank_(group.rank()), nodes_(group.size()), parents_(group.size()) {
  std::map<int, std::vector<int>> members;
  for (int rank = 0; rank < group.size(); ++rank) {
    nodes_[rank] = group.node_of(rank);
    members[nodes_[rank]].push_back(rank);
  }

  std::vector<int> turns(group.size());
  int turn = 0;
  for (const auto& [node, ranks] : members) {
    for (const int rank : ranks) turns[rank] = turn++;
  }
  const auto delegate = [&](int node, int owner) {
    const std::vector<int>& ranks = members[node];
    return node == nodes_[owner] ? owner : ranks[turns[owner] % ranks.size()];
  };
  for (int owner = 0; owner < group.size(); ++owner) {
    const int near = delegate(nodes_[rank_], owner);
    parents_[owner] = near == rank_ ? owner : near;
  }

  // In ring order, so that the owners do not all begin with the same rank.
  std::vector<int> far;
  for (int step = 1; step < group.size(); ++step) {
    const int rank = ring_neighbour(group, -step);
    if (is_near(rank)) {
      children_.push_back(rank);
    } else if (delegate(nodes_[rank], rank_) == rank) {
      far.push_back(rank);
    }
  }
  near_ = children_.size();
  children_.insert(children_.end(), far.begin(), far.end());
}

}  // namespace shardmesh::detail
