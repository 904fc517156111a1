#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

/// How one dimension of a tensor is divided: `{}` keeps it whole, `"x"` cuts it along a mesh axis,
/// and `{"x", "y"}` along several, the last varying fastest. Parts are balanced, and may be uneven
/// or empty; no size has to divide.
struct Split {
  std::vector<std::string> axes;
  /// Parts hold whole runs of this many elements, such as one attention head.
  Index granule = 1;
  /// Where each part begins, and then the size, in place of a balanced cut.
  std::vector<Index> boundaries;

  Split() = default;
  Split(const char* axis) : axes{axis} {}
  Split(std::string axis) : axes{std::move(axis)} {}
  Split(std::initializer_list<std::string> names) : axes(names) {}
  explicit Split(std::vector<std::string> names) : axes(std::move(names)) {}

  Split in_granules(Index elements) const {
    Split split = *this;
    split.granule = elements;
    return split;
  }
  Split at(std::vector<Index> own_boundaries) const {
    Split split = *this;
    split.boundaries = std::move(own_boundaries);
    return split;
  }

  friend bool operator==(const Split&, const Split&) = default;
};

/// Where a tensor's elements are: a Split for each dimension, as in `{"x", {}, "y"}`, or none at
/// all for a tensor that is whole on every rank. Mesh axes that it does not name hold copies.
struct Layout {
  std::vector<Split> dims;
  /// Axes along which the ranks hold terms of a sum that has not been taken yet.
  std::vector<std::string> pending;

  Layout() = default;
  Layout(std::initializer_list<Split> splits) : dims(splits) {}
  explicit Layout(std::vector<Split> splits, std::vector<std::string> pending_axes = {})
      : dims(std::move(splits)), pending(std::move(pending_axes)) {}

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// Such as "(x, -, y*z/64) + sum over w", where 64 is a granule.
std::string to_string(const Layout& layout);

}  // namespace shardmesh
