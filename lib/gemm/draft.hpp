#pragma once

#include "gemm/schedule.hpp"

namespace shardmesh::gemm_detail {

/// Panels of a moving matrix that exist at once: one is used while the other travels.
inline constexpr int panel_slots = 2;

/// A schedule in the making, with the ways to name places in it.
class Draft {
 public:
  Draft(const Pattern& algorithm, int own_rank)
      : pattern(algorithm), geometry(algorithm.geometry()), rank(own_rank) {}

  StepId add(Step step) {
    schedule.steps.push_back(std::move(step));
    return last_step();
  }
  StepId last_step() const { return static_cast<StepId>(schedule.steps.size()) - 1; }

  /// Waits for some transfers, and forgets them.
  void wait_for(std::vector<StepId>& transfers) {
    for (const StepId transfer : transfers) add(Wait{transfer});
    transfers.clear();
  }

  /// A buffer that takes no memory until a place in it is named.
  int add_buffer() {
    schedule.buffer_bytes.push_back(0);
    return static_cast<int>(schedule.buffer_bytes.size()) - 1;
  }

  /// What a rank holds of a moving matrix along its free dimension, and along the cut one.
  Range held_free(Operand moving, int holder) const {
    return geometry.range(moving, pattern.free_dim(moving), holder);
  }
  Range held_cut(Operand moving, int holder) const {
    return geometry.range(moving, pattern.cut_dim(), holder);
  }
  /// Whether a rank's tile has all those elements, as one block.
  bool holds(Operand moving, int holder, Range free, const Stripes& cut) const {
    return held_free(moving, holder).contains(free) && cut.contiguous() &&
           held_cut(moving, holder).contains(cut.hull());
  }
  /// The ranks that share this one's coordinates on `axes`, and for which `wanted` holds.
  template <class Wanted>
  std::vector<int> ranks_aligned_on(std::span<const int> axes, const Wanted& wanted) const {
    std::vector<int> ranks;
    const MeshShape& mesh = geometry.mesh();
    for (int step = 0; step < mesh.size(); ++step) {
      // Starting from this rank spreads the first transfers over all peers.
      const int other = (rank + step) % mesh.size();
      if (wanted(other) && mesh.position(other, axes) == mesh.position(rank, axes))
        ranks.push_back(other);
    }
    return ranks;
  }
  /// Whether some of a rank's work meets a holder's tile of a moving matrix.
  bool meets(Operand moving, int worker, int holder) const {
    const Range work = geometry.range(pattern.stationary(), pattern.free_dim(moving), worker);
    return !intersect(work, held_free(moving, holder)).empty();
  }

  /// Elements of this rank's tile of a moving matrix, by global index.
  Place in_tile(Operand moving, Range free, const Runs& cut) const {
    return oriented({moving}, Runs::of(free.relative_to(held_free(moving, rank).begin)),
                    cut.relative_to(held_cut(moving, rank).begin));
  }

  /// A dense panel in a buffer, which holds `free` by `cut` of a moving matrix.
  struct Panel {
    Operand operand = A;
    int buffer = 0;
    Index offset = 0;
    Range free;
    Stripes cut;

    Index size() const { return free.size() * cut.size(); }
  };

  /// Elements of a panel, by global index. They are consecutive among the panel's cut indices.
  Place in_panel(const Panel& panel, Range free, const Runs& cut) {
    Index& bytes = schedule.buffer_bytes[panel.buffer];
    bytes = std::max(bytes,
                     (panel.offset + panel.size()) * size_of(geometry.panel_type(panel.operand)));
    const Index width = cut_is_rows(panel.operand) ? panel.free.size() : panel.cut.size();
    return oriented({panel.operand, panel.buffer, panel.offset, width},
                    Runs::of(free.relative_to(panel.free.begin)),
                    cut.packed_at(panel.cut.offset_of(cut.begin)));
  }
  /// All the panel's free indices by some of its cut indices, as one matrix.
  Place in_panel(const Panel& panel, const Stripes& cut) {
    return in_panel(panel, panel.free, {cut.hull().begin, cut.size()});
  }

  const Pattern& pattern;
  const Geometry& geometry;
  const int rank;
  Schedule schedule;

 private:
  bool cut_is_rows(Operand moving) const {
    return geometry.stored_dim(moving, pattern.cut_dim()) == 0;
  }

  Place oriented(Place place, const Runs& free, const Runs& cut) const {
    place.rows = cut_is_rows(place.operand) ? cut : free;
    place.cols = cut_is_rows(place.operand) ? free : cut;
    return place;
  }
};

}  // namespace shardmesh::gemm_detail
