#pragma once

#include "shardmesh/core/shape.hpp"

namespace shardmesh {

/// For some of a box's elements, counted in row-major order: calls `visit(run, position)` for each
/// run that is also consecutive in a row-major array of shape `whole`, where it starts at
/// `position`.
template <class Visit>
void for_each_run(const Shape& whole, const Box& box, Range elements, const Visit& visit) {
  Index length = 1;
  for (int dim = whole.size() - 1; dim >= 0; --dim) {
    length *= box.shape[dim];
    if (box.shape[dim] != whole[dim]) break;
  }
  const Dims strides = row_major_strides(whole);
  for (Index at = elements.begin; at < elements.end;) {
    Index position = 0;
    for (Index dim = whole.size() - 1, rest = at; dim >= 0; rest /= box.shape[dim--]) {
      position += (box.origin[dim] + rest % box.shape[dim]) * strides[dim];
    }
    const Index end = std::min(elements.end, (at / length + 1) * length);
    visit(Range{at, end}, position);
    at = end;
  }
}

}  // namespace shardmesh
