#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardmesh {

struct Axis {
  std::string name;
  int size = 1;
  friend bool operator==(const Axis&, const Axis&) = default;
};

/// The named axes of a mesh, without its ranks, so that plans can be made without MPI. Mesh ranks
/// count through the coordinates with the last axis varying fastest.
class MeshShape {
 public:
  /// Throws on an empty or repeated name, a size below 1, more than 16 axes, or more than 2^31 - 1
  /// ranks.
  MeshShape(std::vector<Axis> axes);
  MeshShape(std::initializer_list<Axis> axes) : MeshShape(std::vector(axes)) {}

  const std::vector<Axis>& axes() const { return axes_; }
  /// The number of ranks.
  int size() const { return size_; }
  /// The position of an axis in `axes()`. Throws if there is none of that name.
  int axis_index(std::string_view name) const;
  /// The positions of several axes. Throws on an unknown or repeated name.
  std::vector<int> axis_indices(std::span<const std::string> names) const;

  int coordinate(int rank, int axis) const { return rank / strides_[axis] % axes_[axis].size; }
  /// The number of ranks along some axes.
  int extent(std::span<const int> axes) const;
  /// A rank's place along some axes, the last of them varying fastest.
  int position(int rank, std::span<const int> axes) const;
  /// The rank at `position` along `axes` that shares its other coordinates with `rank`.
  int rank_at(int rank, std::span<const int> axes, int position) const;

  friend bool operator==(const MeshShape&, const MeshShape&) = default;

 private:
  std::vector<Axis> axes_;
  std::vector<int> strides_;
  int size_ = 1;
};

/// Such as "x=2,y=3".
std::string to_string(const MeshShape& shape);

}  // namespace shardmesh
