#include "shardmesh/tensor/distribution.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/fail.hpp"
#include "shardmesh/core/random.hpp"

namespace shardmesh {
namespace {

Range part_of(const Split& split, Index size, int parts, int index) {
  if (split.boundaries.empty()) return balanced_part({0, size}, parts, index, split.granule);
  return {split.boundaries[index], split.boundaries[index + 1]};
}

void require_valid(const Split& split, Index size, int parts) {
  if (split.granule < 1) fail("a granule must be 1 or more");
  const std::vector<Index>& at = split.boundaries;
  if (at.empty()) return;
  if (std::ssize(at) != parts + 1 || at.front() != 0 || at.back() != size ||
      !std::is_sorted(at.begin(), at.end())) {
    fail("{} parts need {} boundaries that rise from 0 to {}", parts, parts + 1, size);
  }
  for (const Index boundary : at) {
    if (boundary % split.granule != 0 && boundary != size) {
      fail("boundary {} lies inside a granule of {}", boundary, split.granule);
    }
  }
}

}  // namespace

Distribution::Distribution(MeshShape mesh, const Shape& shape, Layout layout) {
  require_valid(shape);
  State state{std::move(mesh), shape, std::move(layout)};
  std::vector<Split>& splits = state.layout.dims;
  if (splits.empty()) splits.resize(shape.size());
  const auto mix = [&](Index value) { state.hash = mix_bits(state.hash + value + 1); };
  try {
    if (std::ssize(splits) != shape.size()) {
      fail("it has {} splits for {} dimensions", splits.size(), shape.size());
    }
    std::vector<bool> used(state.mesh.axes().size());
    const auto use = [&](const std::vector<std::string>& names) {
      std::vector<int> axes = state.mesh.axis_indices(names);
      for (const int axis : axes) {
        if (used[axis]) fail("axis '{}' is repeated", state.mesh.axes()[axis].name);
        used[axis] = true;
      }
      return axes;
    };
    for (int dim = 0; dim < shape.size(); ++dim) {
      const int parts = state.mesh.extent(state.axes.emplace_back(use(splits[dim].axes)));
      require_valid(splits[dim], shape[dim], parts);
      if (splits[dim].axes.empty()) splits[dim] = {};
      Index longest = 0;
      for (int index = 0; index < (splits[dim].boundaries.empty() ? 1 : parts); ++index) {
        longest = std::max(longest, part_of(splits[dim], shape[dim], parts, index).size());
      }
      state.largest_tile *= longest;
    }
    state.pending_axes = use(state.layout.pending);
    for (int axis = 0; axis < std::ssize(used); ++axis) {
      if (!used[axis]) state.replica_axes.push_back(axis);
    }
  } catch (const Error& error) {
    fail("layout {} does not suit shape {}: {}", to_string(state.layout), to_string(shape),
         error.what());
  }

  std::sort(state.pending_axes.begin(), state.pending_axes.end());
  for (std::size_t i = 0; const int axis : state.pending_axes) {
    state.layout.pending[i++] = state.mesh.axes()[axis].name;
    mix(axis);
  }
  for (const Axis& axis : state.mesh.axes()) mix(axis.size);
  for (int dim = 0; dim < shape.size(); ++dim) {
    mix(shape[dim]);
    mix(splits[dim].granule);
    for (const int axis : state.axes[dim]) mix(axis);
    for (const Index boundary : splits[dim].boundaries) mix(boundary);
  }
  state_ = std::make_shared<const State>(std::move(state));
}

Range Distribution::part(int dim, int index) const {
  return part_of(layout().dims[dim], shape()[dim], parts(dim), index);
}

Box Distribution::box(int rank) const {
  Box tile;
  for (int dim = 0; dim < shape().size(); ++dim) tile.push_back(range(dim, rank));
  return tile;
}

std::string to_string(const Layout& layout) {
  std::vector<std::string> dims;
  for (const Split& split : layout.dims) {
    std::string& text = dims.emplace_back(fmt::to_string(fmt::join(split.axes, "*")));
    if (split.axes.empty()) text += '-';
    if (split.granule != 1) text += fmt::format("/{}", split.granule);
    if (!split.boundaries.empty()) text += fmt::format(" at {}", fmt::join(split.boundaries, ":"));
  }
  const std::string splits = fmt::format("({})", fmt::join(dims, ", "));
  return layout.pending.empty()
             ? splits
             : fmt::format("{} + sum over {}", splits, fmt::join(layout.pending, "*"));
}

std::string to_string(const Distribution& distribution) {
  return to_string(distribution.shape()) + " as " + to_string(distribution.layout());
}

}  // namespace shardmesh
