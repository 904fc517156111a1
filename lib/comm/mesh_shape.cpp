#include "shardmesh/comm/mesh_shape.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"

namespace shardmesh {

MeshShape::MeshShape(std::vector<Axis> axes) : axes_(std::move(axes)), strides_(axes_.size()) {
  constexpr std::size_t most_axes = 16;
  if (axes_.size() > most_axes) fail("a mesh has at most {} axes, not {}", most_axes, axes_.size());
  for (int axis = static_cast<int>(axes_.size()) - 1; axis >= 0; --axis) {
    const auto& [name, size] = axes_[axis];
    if (name.empty()) fail("mesh {}: an axis has no name", to_string(*this));
    if (axis_index(name) != axis) fail("mesh {}: axis '{}' is repeated", to_string(*this), name);
    if (size < 1) fail("mesh {}: axis '{}' needs a size of 1 or more", to_string(*this), name);
    if (size > std::numeric_limits<int>::max() / size_) {
      fail("mesh {} has more ranks than MPI can number", to_string(*this));
    }
    strides_[axis] = size_;
    size_ *= size;
  }
}

int MeshShape::axis_index(std::string_view name) const {
  const auto found =
      std::find_if(axes_.begin(), axes_.end(), [&](const Axis& axis) { return axis.name == name; });
  if (found == axes_.end()) fail("mesh {} has no axis '{}'", to_string(*this), name);
  return static_cast<int>(found - axes_.begin());
}

std::vector<int> MeshShape::axis_indices(std::span<const std::string> names) const {
  std::vector<int> indices;
  for (const std::string& name : names) {
    const int index = axis_index(name);
    if (std::count(indices.begin(), indices.end(), index) > 0) fail("axis '{}' is repeated", name);
    indices.push_back(index);
  }
  return indices;
}

int MeshShape::extent(std::span<const int> axes) const {
  int ranks = 1;
  for (const int axis : axes) ranks *= axes_[axis].size;
  return ranks;
}

int MeshShape::position(int rank, std::span<const int> axes) const {
  int place = 0;
  for (const int axis : axes) place = place * axes_[axis].size + coordinate(rank, axis);
  return place;
}

int MeshShape::rank_at(int rank, std::span<const int> axes, int position) const {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    rank += (position % axes_[*axis].size - coordinate(rank, *axis)) * strides_[*axis];
    position /= axes_[*axis].size;
  }
  return rank;
}

std::string to_string(const MeshShape& shape) {
  std::string text;
  for (const Axis& axis : shape.axes()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", axis.name, axis.size);
  }
  return text;
}

}  // namespace shardmesh
