#include "gemm/input_feed.hpp"

#include <algorithm>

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
  for (Slot& slot : slots_) slot.buffer = draft.add_buffer();
}

std::vector<Stripes> InputFeed::needed_panels(int rank, Index round) const {
  const Range free = pattern_.work(rank, free_dim_, round);
  const Route route = pattern_.route(operand_);
  const bool passes_on = route == Route::relay || route == Route::shift;
  if (free.empty() || !(passes_on || pattern_.has_work(rank, round))) return {};
  std::vector<Stripes> cuts = route == Route::direct
                                  ? pattern_.parts(rank, round)
                                  : std::vector{pattern_.panel_cut(operand_, rank, round)};
  std::erase_if(cuts, [&](const Stripes& cut) {
    return cut.empty() || draft_.holds(operand_, rank, free, cut);
  });
  return cuts;
}

void InputFeed::open(Index round) {
  if (round % rounds_per_panel_ != 0) return;
  Slot& slot = slot_of(round);
  retire(slot);
  const Range free = pattern_.work(draft_.rank, free_dim_, round);
  Index offset = 0;
  for (const Stripes& cut : needed_panels(draft_.rank, round)) {
    slot.panels.push_back({operand_, slot.buffer, offset, free, cut});
    offset += slot.panels.back().size();
    post_receives(slot, slot.panels.back(), round);
  }
  send_own_pieces(round);
  forward(round);
}

void InputFeed::post_receives(Slot& slot, const Draft::Panel& panel, Index round) {
  if (const std::optional<int> neighbour = pattern_.forwarder(operand_, draft_.rank, round)) {
    const Receive receive{.peer = *neighbour,
                          .to = draft_.in_panel(panel, panel.cut),
                          .hops = pattern_.hops(operand_, draft_.rank, round)};
    slot.arriving.emplace_back(draft_.add(receive), panel.cut.range);
    return;
  }
  slot.own_to_copy += panel.cut.size();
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
    if (free.empty() || pattern_.forwarder(operand_, reader, round)) continue;
    for (const Stripes& cut : needed_panels(reader, round)) {
      for (const Runs& runs : cut.within(draft_.held_cut(operand_, me)).runs()) {
        draft_.add(Send{reader, draft_.in_tile(operand_, free, runs)});
      }
    }
  }
}

void InputFeed::forward(Index round) {
  const int target = pattern_.forward_target(operand_, draft_.rank);
  if (pattern_.forwarder(operand_, target, round) != draft_.rank) return;
  Slot& slot = slot_of(pattern_.route(operand_) == Route::shift ? round - 1 : round);
  for (const Stripes& cut : needed_panels(target, round)) {
    if (slot.panels.empty()) {
      draft_.add(Send{target, draft_.in_tile(operand_, pattern_.work(target, free_dim_, round),
                                             Runs::of(cut.hull()))});
      continue;
    }
    copy_own_piece(slot, slot.panels.front(), cut);
    Send send{target, draft_.in_panel(slot.panels.front(), cut)};
    for (const auto& [receive, span] : slot.arriving) send.after.push_back(receive);
    slot.forwards.push_back(draft_.add(std::move(send)));
  }
}

void InputFeed::copy_own_piece(Slot& slot, const Draft::Panel& panel, const Stripes& part) {
  const Range free = intersect(panel.free, draft_.held_free(operand_, draft_.rank));
  if (slot.own_to_copy == 0 || free.empty()) return;
  slot.own_to_copy -= part.size();
  for (const Runs& runs : part.within(draft_.held_cut(operand_, draft_.rank)).runs()) {
    draft_.add(Copy{draft_.in_tile(operand_, free, runs), draft_.in_panel(panel, free, runs),
                    Keep::nothing});
  }
}

Place InputFeed::read(Index round, const Stripes& part) {
  Slot& slot = slot_of(round);
  const Range free = pattern_.work(draft_.rank, free_dim_, round);
  const bool own = draft_.holds(operand_, draft_.rank, free, part);
  const auto panel = std::find_if(
      slot.panels.begin(), slot.panels.end(),
      [&](const Draft::Panel& candidate) { return candidate.cut.range.contains(part.range); });
  if (!own) copy_own_piece(slot, *panel, part);

  const bool exposed = pattern_.route(operand_) == Route::whole;
  std::erase_if(slot.arriving, [&](const std::pair<StepId, Range>& arrival) {
    if (!exposed && (own || part.within(arrival.second).empty())) return false;
    draft_.add(Wait{arrival.first});
    return true;
  });
  return own ? draft_.in_tile(operand_, free, Runs::of(part.hull()))
             : draft_.in_panel(*panel, part);
}

void InputFeed::retire(Slot& slot) {
  for (const auto& [receive, span] : slot.arriving) draft_.add(Wait{receive});
  draft_.wait_for(slot.forwards);
  slot = {slot.buffer};
}

void InputFeed::close() {
  for (Slot& slot : slots_) retire(slot);
}

}  // namespace shardmesh::gemm_detail
