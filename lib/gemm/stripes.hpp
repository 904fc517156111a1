#pragma once

#include <vector>

#include "shardmesh/core/shape.hpp"

namespace shardmesh::gemm_detail {

/// `repeats` runs of `length` indices, each `stride` after the one before.
struct Runs {
  Index begin = 0;
  Index length = 0;
  Index repeats = 1;
  Index stride = 0;

  static Runs of(Range range) { return {range.begin, range.size()}; }
  Index size() const { return length * repeats; }
  Runs relative_to(Index origin) const { return {begin - origin, length, repeats, stride}; }
  /// The same runs, end to end from `start`.
  Runs packed_at(Index start) const { return {start, length, repeats, length}; }
};

/// The indices x of `range` with (x / block) mod period = phase. This is MeshSlice's blocked
/// slicing, on the global index, so that ranks agree on a slice however the dimension is split.
struct Stripes {
  Range range;
  Index block = 1;
  Index period = 1;
  Index phase = 0;

  Stripes within(Range bounds) const { return {intersect(range, bounds), block, period, phase}; }
  Index size() const { return offset_of(range.end); }
  bool empty() const { return size() == 0; }

  /// How many of the indices lie below `index`.
  Index offset_of(Index index) const { return count_below(index) - count_below(range.begin); }

  /// From the first index to just past the last. The stripes must not be empty.
  Range hull() const {
    return {nth(count_below(range.begin)), nth(count_below(range.end) - 1) + 1};
  }
  bool contiguous() const { return hull().size() == size(); }

  /// The indices in order: up to a partial block, the whole blocks, and another partial block.
  std::vector<Runs> runs() const {
    if (empty()) return {};
    if (contiguous()) return {Runs::of(hull())};
    const Index first = count_below(range.begin), last = count_below(range.end);
    const Index whole_begin = round_up(first, block), whole_end = last / block * block;
    std::vector<Runs> all;
    if (first < whole_begin) all.push_back({nth(first), whole_begin - first});
    if (whole_begin < whole_end) {
      all.push_back({nth(whole_begin), block, (whole_end - whole_begin) / block, block * period});
    }
    if (whole_end < last) all.push_back({nth(whole_end), last - whole_end});
    return all;
  }

 private:
  Index count_below(Index index) const {
    const Index cycle = block * period;
    return index / cycle * block + std::clamp<Index>(index % cycle - phase * block, 0, block);
  }
  Index nth(Index count) const { return (count / block * period + phase) * block + count % block; }
};

}  // namespace shardmesh::gemm_detail
