#include "gemm/input_feed.hpp"

namespace shardmesh::gemm_detail {

using Route = Pattern::Route;

InputFeed::InputFeed(Draft& draft, Operand operand)
    : draft_(draft),
      pattern_(draft.pattern),
      operand_(operand),
      free_dim_(pattern_.free_dim(operand)),
      rounds_per_panel_(pattern_.rounds_per_panel(operand)) {
  // Where the matrix is replicated, a rank reads the copy in its own plane of the mesh.
  const std::span<const int> replicas = draft.geometry.stored(operand).replica_axes();
  const int me = draft.rank;
  owners_ = draft.ranks_aligned_on(
      replicas, [&](int other) { return other != me && draft.meets(operand, me, other); });
  readers_ = draft.ranks_aligned_on(
      replicas, [&](int other) { return other != me && draft.meets(operand, other, me); });
  for (Slot& slot : slots_) slot.panel = {operand, draft.add_buffer()};
}

bool InputFeed::needs_panel(int rank, Index round) const {
  const Range free = pattern_.work(rank, free_dim_, round);
  const Stripes cut = pattern_.panel_cut(operand_, rank, round);
  const Route route = pattern_.route(operand_);
  const bool passes_on = route == Route::relay || route == Route::shift;
  return !free.empty() && !cut.empty() && (passes_on || pattern_.has_work(rank, round)) &&
         !draft_.holds(operand_, rank, free, cut);
}

void InputFeed::open(Index round) {
  if (round % rounds_per_panel_ != 0) return;
  Slot& slot = slot_of(round);
  retire(slot);
  slot.panel.free = pattern_.work(draft_.rank, free_dim_, round);
  slot.panel.cut = pattern_.panel_cut(operand_, draft_.rank, round);
  slot.lacks_own = false;
  if (needs_panel(draft_.rank, round)) post_receives(slot, round);
  send_own_pieces(round);
  forward(round);
}

void InputFeed::post_receives(Slot& slot, Index round) {
  const Draft::Panel& panel = slot.panel;
  if (const std::optional<int> neighbour = pattern_.forwarder(operand_, draft_.rank, round)) {
    const Receive receive{.peer = *neighbour,
                          .to = draft_.in_panel(panel, panel.cut),
                          .hops = pattern_.hops(operand_, draft_.rank, round)};
    slot.arriving.emplace_back(draft_.add(receive), panel.cut.range);
    return;
  }
  slot.lacks_own = true;
  for (const int owner : owners_) {
    const Range free = intersect(panel.free, draft_.held_free(operand_, owner));
    if (free.empty()) continue;
    const Stripes piece = panel.cut.within(draft_.held_cut(operand_, owner));
    for (const Runs& runs : piece.runs()) {
      slot.arriving.emplace_back(draft_.add(Receive{owner, draft_.in_panel(panel, free, runs)}),
                                 piece.range);
    }
  }
}

void InputFeed::send_own_pieces(Index round) {
  const int me = draft_.rank;
  for (const int reader : readers_) {
    const Range free =
        intersect(pattern_.work(reader, free_dim_, round), draft_.held_free(operand_, me));
    if (free.empty() || !needs_panel(reader, round) || pattern_.forwarder(operand_, reader, round))
      continue;
    const Stripes cut = pattern_.panel_cut(operand_, reader, round);
    for (const Runs& runs : cut.within(draft_.held_cut(operand_, me)).runs()) {
      draft_.add(Send{reader, draft_.in_tile(operand_, free, runs)});
    }
  }
}

void InputFeed::forward(Index round) {
  const int target = pattern_.forward_target(operand_, draft_.rank);
  if (pattern_.forwarder(operand_, target, round) != draft_.rank || !needs_panel(target, round))
    return;
  Slot& slot = slot_of(pattern_.route(operand_) == Route::shift ? round - 1 : round);
  const Draft::Panel& panel = slot.panel;
  if (draft_.holds(operand_, draft_.rank, panel.free, panel.cut)) {
    draft_.add(Send{target, draft_.in_tile(operand_, panel.free, Runs::of(panel.cut.hull()))});
    return;
  }
  copy_own_piece(slot, panel.cut);
  Send send{target, draft_.in_panel(panel, panel.cut)};
  for (const auto& [receive, span] : slot.arriving) send.after.push_back(receive);
  slot.forwards.push_back(draft_.add(std::move(send)));
}

void InputFeed::copy_own_piece(Slot& slot, const Stripes& part) {
  const Range free = intersect(slot.panel.free, draft_.held_free(operand_, draft_.rank));
  if (!slot.lacks_own || free.empty()) return;
  for (const Runs& runs : part.within(draft_.held_cut(operand_, draft_.rank)).runs()) {
    draft_.add(Copy{draft_.in_tile(operand_, free, runs), draft_.in_panel(slot.panel, free, runs),
                    Keep::nothing});
  }
  slot.lacks_own = part.size() < slot.panel.cut.size();
}

Place InputFeed::read(Index round, const Stripes& part) {
  Slot& slot = slot_of(round);
  const bool own = draft_.holds(operand_, draft_.rank, slot.panel.free, part);
  const bool exposed = pattern_.route(operand_) == Route::whole;
  if (!own) copy_own_piece(slot, part);
  std::erase_if(slot.arriving, [&](const std::pair<StepId, Range>& arrival) {
    if (!exposed && (own || part.within(arrival.second).empty())) return false;
    draft_.add(Wait{arrival.first});
    return true;
  });
  return own ? draft_.in_tile(operand_, slot.panel.free, Runs::of(part.hull()))
             : draft_.in_panel(slot.panel, part);
}

void InputFeed::retire(Slot& slot) {
  for (const auto& [receive, span] : slot.arriving) draft_.add(Wait{receive});
  slot.arriving.clear();
  draft_.wait_for(slot.forwards);
}

void InputFeed::close() {
  for (Slot& slot : slots_) retire(slot);
}

}  // namespace shardmesh::gemm_detail
