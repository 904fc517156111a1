#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "shardmesh/tensor/distribution.hpp"

namespace shardmesh {

/// Mesh axes, one bit for each.
using AxisSet = std::uint32_t;

constexpr AxisSet axis_set(std::span<const int> axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= AxisSet{1} << axis;
  return set;
}

inline AxisSet pending_set(const Distribution& d) { return axis_set(d.pending_axes()); }
inline AxisSet replica_set(const Distribution& d) { return axis_set(d.replica_axes()); }
AxisSet split_set(const Distribution& distribution);

/// The axes of more than one rank.
AxisSet long_axes(const MeshShape& mesh);

/// In the mesh's order.
std::vector<int> axes_in(AxisSet set);
std::vector<std::string> names_in(AxisSet set, const MeshShape& mesh);

/// The same splits with other pending axes.
Distribution with_pending(const Distribution& distribution, AxisSet pending);

/// `split` less some axes.
Split without_axes(Split split, std::span<const std::string> axes);

/// A dimension's index from 0, where a negative `dim` counts from the end. Throws if there is none.
int dim_index(std::string_view operation, const Distribution& distribution, int dim);

}  // namespace shardmesh
