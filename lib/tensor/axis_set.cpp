#include "tensor/axis_set.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "tensor/plan_cache.hpp"

namespace shardmesh {

AxisSet split_set(const Distribution& distribution) {
  AxisSet set = 0;
  for (int dim = 0; dim < distribution.shape().size(); ++dim) {
    set |= axis_set(distribution.axes(dim));
  }
  return set;
}

AxisSet long_axes(const MeshShape& mesh) {
  AxisSet set = 0;
  for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
    if (mesh.axes()[axis].size > 1) set |= AxisSet{1} << axis;
  }
  return set;
}

std::vector<int> axes_in(AxisSet set) {
  std::vector<int> axes;
  for (; set != 0; set &= set - 1) axes.push_back(std::countr_zero(set));
  return axes;
}

std::vector<std::string> names_in(AxisSet set, const MeshShape& mesh) {
  std::vector<std::string> names;
  for (const int axis : axes_in(set)) names.push_back(mesh.axes()[axis].name);
  return names;
}

Distribution with_pending(const Distribution& distribution, AxisSet pending) {
  if (pending == pending_set(distribution)) return distribution;
  struct Change {
    Distribution from, to;
  };
  thread_local PlanCache<Change> cache;
  const auto suits = [&](const Change& change) {
    return change.from == distribution && pending_set(change.to) == pending;
  };
  const auto make = [&] {
    const MeshShape& mesh = distribution.mesh();
    Layout layout(distribution.layout().dims, names_in(pending, mesh));
    return Change{distribution, {mesh, distribution.shape(), std::move(layout)}};
  };
  return cache.find(mix_in(distribution.hash(), pending), suits, make)->to;
}

Split without_axes(Split split, std::span<const std::string> axes) {
  const auto goes = [&](const std::string& axis) {
    return std::find(axes.begin(), axes.end(), axis) != axes.end();
  };
  if (std::erase_if(split.axes, goes) > 0) split.boundaries.clear();
  return split;
}

int dim_index(std::string_view operation, const Distribution& distribution, int dim) {
  const int dims = distribution.shape().size();
  if (dim < -dims || dim >= dims) {
    fail("{}: {} has no dimension {}", operation, to_string(distribution), dim);
  }
  return dim < 0 ? dim + dims : dim;
}

}  // namespace shardmesh
