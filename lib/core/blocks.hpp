#pragma once

#include <functional>

#include "shardmesh/core/view.hpp"

// Where one block of an array lies with respect to another.
namespace shardmesh {

/// `part`, counted from the corner of `tile`.
inline Box relative_to(Box part, const Box& tile) {
  for (int dim = 0; dim < part.shape.size(); ++dim) part.origin[dim] -= tile.origin[dim];
  return part;
}

/// Whether the spans of memory from each view's first element to its last meet.
inline bool addresses_overlap(const ConstView& a, const ConstView& b) {
  const auto end = [](const ConstView& view) {
    Index last = 0;
    for (int dim = 0; dim < view.shape.size(); ++dim) {
      last += (view.shape[dim] - 1) * view.strides[dim];
    }
    return view.data + (last + 1) * size_of(view.dtype);
  };
  return a.size() > 0 && b.size() > 0 && std::less()(a.data, end(b)) && std::less()(b.data, end(a));
}

}  // namespace shardmesh
