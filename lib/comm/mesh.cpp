#include "shardmesh/comm/mesh.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/fail.hpp"

namespace shardmesh {
namespace {

int default_inner_axis(const MeshShape& shape, std::span<const int> nodes) {
  std::map<int, int> ranks_on_node;
  for (const int node : nodes) ++ranks_on_node[node];
  int common = 0;
  for (const auto& [node, ranks] : ranks_on_node) common = std::gcd(common, ranks);

  const int last = static_cast<int>(shape.axes().size()) - 1;
  for (int axis = last; axis >= 0; --axis) {
    const int size = shape.axes()[axis].size;
    if (size > 1 && common % size == 0) return axis;
  }
  return last;
}

}  // namespace

std::vector<int> place_ranks(const MeshShape& shape, std::span<const int> nodes,
                             const Placement& placement) {
  if (shape.size() != std::ssize(nodes)) {
    fail("mesh {} needs {} ranks, but there are {}", to_string(shape), shape.size(), nodes.size());
  }
  std::vector<int> by_node(nodes.size());
  std::iota(by_node.begin(), by_node.end(), 0);
  if (placement.keep_order || shape.axes().empty()) return by_node;
  std::map<int, int> first_rank;
  for (const int rank : by_node) first_rank.emplace(nodes[rank], rank);
  std::stable_sort(by_node.begin(), by_node.end(),
                   [&](int a, int b) { return first_rank[nodes[a]] < first_rank[nodes[b]]; });

  const int inner = placement.within_node.empty() ? default_inner_axis(shape, nodes)
                                                  : shape.axis_index(placement.within_node);
  std::vector<int> axes(shape.axes().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + inner, axes.begin() + inner + 1, axes.end());
  std::vector<int> ranks(nodes.size());
  for (int rank = 0; rank < shape.size(); ++rank) ranks[rank] = by_node[shape.position(rank, axes)];
  return ranks;
}

struct Mesh::State {
  MeshShape shape;
  Group ranks;
};

Mesh::Mesh(const Group& ranks, MeshShape shape, const Placement& placement) {
  std::vector<int> nodes(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) nodes[rank] = ranks.node_of(rank);
  Group placed = ranks.subgroup(place_ranks(shape, nodes, placement));
  state_ = std::make_shared<const State>(State{std::move(shape), std::move(placed)});
}

const MeshShape& Mesh::shape() const { return state_->shape; }

const Group& Mesh::group() const { return state_->ranks; }

Group Mesh::group(const std::vector<std::string>& axes) const {
  const std::vector<int> indices = shape().axis_indices(axes);
  std::vector<int> ranks(shape().extent(indices));
  for (int place = 0; place < std::ssize(ranks); ++place) {
    ranks[place] = shape().rank_at(rank(), indices, place);
  }
  return group().subgroup(ranks);
}

Mesh Mesh::submesh(const std::vector<std::string>& axes) const {
  std::vector<Axis> kept;
  for (const int axis : shape().axis_indices(axes)) kept.push_back(shape().axes()[axis]);
  return {group(axes), std::move(kept), {.keep_order = true}};
}

}  // namespace shardmesh
