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
    Draft::Panel panel;
    /// Receives that nothing has waited for yet, each with the cut indices it spans.
    std::vector<std::pair<StepId, Range>> arriving;
    std::vector<StepId> forwards;
    /// Whether this rank's own elements are still to be copied in.
    bool lacks_own = false;
  };

  Slot& slot_of(Index round) { return slots_[round / rounds_per_panel_ % panel_slots]; }
  /// Whether a rank has to be sent anything for a round's panel.
  bool needs_panel(int rank, Index round) const;
  void retire(Slot& slot);
  void post_receives(Slot& slot, Index round);
  void send_own_pieces(Index round);
  void forward(Index round);
  void copy_own_piece(Slot& slot, const Stripes& part);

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
