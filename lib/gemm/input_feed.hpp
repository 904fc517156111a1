#pragma once

#include "gemm/draft.hpp"

namespace shardmesh::gemm_detail {

/// Schedules the movement of A or B: this rank's sends, and the panels that its products read.
class InputFeed {
 public:
  InputFeed(Draft& draft, Operand operand);

  /// Posts the transfers of a round's panel, if that round begins one. Rounds come in order.
  void open(Index round);
  /// Waits for, or copies, what a product over `part` reads, and says where that is.
  Place read(Index round, const Stripes& part);
  /// Waits for whatever is still in flight.
  void close();

 private:
  struct Slot {
    int buffer = 0;
    std::vector<Draft::Panel> panels;
    /// Receives that nothing has waited for yet, each with the cut indices it spans.
    std::vector<std::pair<StepId, Range>> arriving;
    std::vector<StepId> forwards;
    Index own_to_copy = 0;  ///< Cut indices for which this rank's own elements are not yet in.
  };

  Slot& slot_of(Index round) { return slots_[round / rounds_per_panel_ % panel_slots]; }
  /// The panels that a rank has to assemble for a round, by their cut indices: one, or one for each
  /// part, but none where its own tile serves.
  std::vector<Stripes> needed_panels(int rank, Index round) const;
  void retire(Slot& slot);
  void post_receives(Slot& slot, const Draft::Panel& panel, Index round);
  void send_own_pieces(Index round);
  void forward(Index round);
  void copy_own_piece(Slot& slot, const Draft::Panel& panel, const Stripes& part);

  Draft& draft_;
  const Pattern& pattern_;
  Operand operand_;
  Dim free_dim_;
  Index rounds_per_panel_;
  std::vector<int> owners_;   // Those that this rank reads from.
  std::vector<int> readers_;  // Those that read from this rank.
  std::array<Slot, panel_slots> slots_;
};

}  // namespace shardmesh::gemm_detail
