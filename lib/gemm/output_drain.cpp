#include "gemm/output_drain.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace shardmesh::gemm_detail {
namespace {

/// The parts of `count` rounds from `first`.
std::vector<Stripes> parts_of_rounds(const Draft& draft, Index first, Index count) {
  std::vector<Stripes> parts;
  for (Index round = first; round < first + count; ++round) {
    for (const Stripes& part : draft.pattern.parts(draft.rank, round)) parts.push_back(part);
  }
  return parts;
}

bool is_narrow(const Geometry& geometry) {
  return size_of(geometry.dtype(C)) < size_of(geometry.panel_type(C));
}

class StationaryOutput final : public OutputDrain {
 public:
  explicit StationaryOutput(Draft& draft) : draft_(draft), buffer_(draft.add_buffer()) {}

  bool sends() const override { return false; }
  bool is_in_place(Index /*round*/, const Stripes& /*part*/) const override { return true; }

  void open(Index round) override {
    const Pattern& pattern = draft_.pattern;
    if (round % pattern.rounds_per_band() != 0) return;
    const auto local = [&](Dim dim) {
      const Index origin = draft_.geometry.range(C, dim, draft_.rank).begin;
      return Runs::of(pattern.work(draft_.rank, dim, round).relative_to(origin));
    };
    band_ = sums_ = {.operand = C, .rows = local(M), .cols = local(N)};
    keep_ = Keep::beta;
    // A narrow C would be rounded after every product.
    if (is_narrow(draft_.geometry) &&
        parts_of_rounds(draft_, round, pattern.rounds_per_band()).size() > 1) {
      sums_ = {C, buffer_, 0, band_.cols.length, {0, band_.rows.length}, {0, band_.cols.length}};
      keep_ = Keep::nothing;
      Index& bytes = draft_.schedule.buffer_bytes[buffer_];
      bytes = std::max(bytes, sums_.size() * size_of(draft_.geometry.panel_type(C)));
    }
  }

  std::pair<Place, Keep> target(Index /*round*/, const Stripes& /*part*/) override {
    return {sums_, std::exchange(keep_, Keep::all)};
  }
  void written(const Stripes& /*part*/) override {}

  void close(Index round) override {
    if ((round + 1) % draft_.pattern.rounds_per_band() == 0 && sums_.buffer == buffer_) {
      draft_.add(Copy{sums_, band_, Keep::beta});
    }
  }

 private:
  Draft& draft_;
  int buffer_;
  Place band_, sums_;
  Keep keep_ = Keep::beta;
};

class MovingOutput final : public OutputDrain {
 public:
  explicit MovingOutput(Draft& draft)
      : draft_(draft),
        pattern_(draft.pattern),
        free_dim_(pattern_.free_dim(C)),
        rounds_per_panel_(pattern_.rounds_per_panel(C)) {
    // Where the stationary matrix is replicated, each plane of the mesh has the whole sum.
    const auto planes = draft.geometry.stored(pattern_.stationary()).replica_axes();
    const int me = draft.rank;
    owners_ = draft.ranks_aligned_on(
        planes, [&](int other) { return other != me && draft.meets(C, me, other); });
    workers_ = draft.ranks_aligned_on(planes, [&](int other) { return draft.meets(C, other, me); });
    // Replicas of C add their terms in one order, and so end with the same bits.
    std::sort(workers_.begin(), workers_.end());
    for (const int axis : draft.geometry.stored(C).replica_axes()) {
      replicas_share_terms_ |= draft.geometry.mesh().axes()[axis].size > 1 &&
                               std::count(planes.begin(), planes.end(), axis) == 0;
    }
    for (Slot& slot : slots_) {
      slot.panel = {C, draft.add_buffer()};
      slot.inbox = draft.add_buffer();
    }
  }

  bool sends() const override { return !owners_.empty(); }

  bool is_in_place(Index round, const Stripes& part) const override {
    return !part.within(draft_.held_cut(C, draft_.rank)).empty() && can_write_in_place(round);
  }

  void open(Index round) override {
    if (round % rounds_per_panel_ != 0) return;
    current_ = &slots_[round / rounds_per_panel_ % panel_slots];
    Slot& slot = *current_;
    slot.panel.free = pattern_.work(draft_.rank, free_dim_, round);
    slot.panel.cut = pattern_.panel_cut(C, draft_.rank, round);
    slot.own_cut = slot.panel.cut.within(draft_.held_cut(C, draft_.rank));
    post_receives(slot, round);
    slot.own_in_place = can_write_in_place(round);
    unsent_.clear();
    if (!pattern_.has_work(draft_.rank, round)) return;
    for (const int owner : owners_) {
      const Index count = slot.panel.cut.within(draft_.held_cut(C, owner)).size();
      if (count > 0) unsent_.emplace_back(owner, count);
    }
  }

  std::pair<Place, Keep> target(Index round, const Stripes& part) override {
    if (is_in_place(round, part)) {
      return {
          draft_.in_tile(C, pattern_.work(draft_.rank, free_dim_, round), Runs::of(part.hull())),
          Keep::beta};
    }
    draft_.wait_for(current_->sends);
    return {draft_.in_panel(current_->panel, part), Keep::nothing};
  }

  void written(const Stripes& part) override {
    if (pattern_.route(C) == Pattern::Route::whole) return;
    std::erase_if(unsent_, [&](std::pair<int, Index>& entry) {
      auto& [owner, missing] = entry;
      missing -= part.within(draft_.held_cut(C, owner)).size();
      if (missing == 0) send_piece(owner);
      return missing == 0;
    });
  }

  void close(Index round) override {
    if ((round + 1) % rounds_per_panel_ != 0) return;
    Slot& slot = *current_;
    for (const auto& [owner, missing] : unsent_) send_piece(owner);
    for (const auto& [owner, send] : new_sends_) slot.sends.push_back(send);
    for (const StepId receive : slot.receives) {
      auto& step = std::get<Receive>(draft_.schedule.steps[receive]);
      const auto mirror = new_sends_.find(step.peer);
      step.sent_at = mirror != new_sends_.end() ? mirror->second : draft_.last_step();
    }
    new_sends_.clear();
    // A panel's terms travel during the next panel's products.
    if (previous_ != nullptr) add_terms(*previous_);
    previous_ = current_;
    if (round + 1 == pattern_.rounds()) add_terms(slot);
  }

 private:
  struct Term {
    int worker;
    Range free;
    Draft::Panel panel;
  };
  struct Slot {
    Draft::Panel panel;  // This rank's partial sums.
    int inbox = 0;
    Stripes own_cut;
    bool own_in_place = false;
    /// The partial sums for this rank's tile, by where they begin in the free dimension.
    std::map<Index, std::vector<Term>> terms;
    std::vector<StepId> receives, sends;
  };

  void post_receives(Slot& slot, Index round) {
    slot.terms.clear();
    Index offset = 0;
    for (const int worker : workers_) {
      const Range free =
          intersect(pattern_.work(worker, free_dim_, round), draft_.held_free(C, draft_.rank));
      if (free.empty() || slot.own_cut.empty() || !pattern_.has_work(worker, round)) continue;
      Term& term = slot.terms[free.begin].emplace_back(Term{worker, free, slot.panel});
      if (worker == draft_.rank) continue;
      term.panel = {C, slot.inbox, offset, free, slot.own_cut};
      offset += term.panel.size();
      for (const Runs& runs : slot.own_cut.runs()) {
        slot.receives.push_back(
            draft_.add(Receive{worker, draft_.in_panel(term.panel, free, runs)}));
      }
    }
  }

  /// Whether the products over this rank's own cut indices can go straight into its tile.
  bool can_write_in_place(Index round) const {
    if (replicas_share_terms_ || !pattern_.has_work(draft_.rank, round)) return false;
    // A narrow C would be rounded after every term.
    if (is_narrow(draft_.geometry) && draft_.geometry.parts(pattern_.stationary(), K) > 1)
      return false;
    const Range free = pattern_.work(draft_.rank, free_dim_, round),
                own = draft_.held_cut(C, draft_.rank);
    const std::vector<Stripes> parts =
        parts_of_rounds(draft_, round - round % rounds_per_panel_, rounds_per_panel_);
    return std::all_of(parts.begin(), parts.end(), [&](const Stripes& part) {
      return part.within(own).empty() || draft_.holds(C, draft_.rank, free, part);
    });
  }

  void send_piece(int owner) {
    const Draft::Panel& panel = current_->panel;
    const Range free = intersect(panel.free, draft_.held_free(C, owner));
    if (free.empty()) return;
    for (const Runs& runs : panel.cut.within(draft_.held_cut(C, owner)).runs()) {
      new_sends_[owner] = draft_.add(Send{owner, draft_.in_panel(panel, free, runs)});
    }
  }

  void add_terms(Slot& slot) {
    draft_.wait_for(slot.receives);
    for (const auto& [begin, terms] : slot.terms) {
      const bool started = slot.own_in_place && begin == slot.panel.free.begin;
      for (const Runs& runs : slot.own_cut.runs()) {
        const auto place_of = [&](const Term& term) {
          return draft_.in_panel(term.panel, term.free, runs);
        };
        const Place tile = draft_.in_tile(C, terms.front().free, runs);
        for (const Term& term : terms) {
          if (started ? term.worker == draft_.rank : &term == &terms.front()) continue;
          draft_.add(Copy{place_of(term), started ? tile : place_of(terms.front()), Keep::all});
        }
        if (!started) draft_.add(Copy{place_of(terms.front()), tile, Keep::beta});
      }
    }
  }

  Draft& draft_;
  const Pattern& pattern_;
  Dim free_dim_;
  Index rounds_per_panel_;
  std::vector<int> owners_;   // Those that this rank sends partial sums to.
  std::vector<int> workers_;  // Those that have partial sums for this rank, itself included.
  bool replicas_share_terms_ = false;
  std::array<Slot, panel_slots> slots_;
  Slot* current_ = nullptr;
  Slot* previous_ = nullptr;
  std::vector<std::pair<int, Index>> unsent_;  // Owners, with their cut indices still to come.
  std::map<int, StepId> new_sends_;            // The current panel's last send to each owner.
};

}  // namespace

std::unique_ptr<OutputDrain> make_output_drain(Draft& draft) {
  if (draft.pattern.stationary() == C) return std::make_unique<StationaryOutput>(draft);
  return std::make_unique<MovingOutput>(draft);
}

}  // namespace shardmesh::gemm_detail
