#include "text/merge_queue.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shardmesh::text {
namespace {

/// F(total) - F(total - part) for F(x) = x ln x, without cancellation.
double drop(Index total, Index part) {
  const auto whole = static_cast<double>(total), taken = static_cast<double>(part);
  const double rest = part < total ? (whole - taken) * std::log1p(-taken / whole) : 0;
  return taken * std::log(whole) - rest;
}

double local_gain(Index count, Index left, Index right, bool same_piece) {
  const double loss = same_piece ? drop(left, 2 * count) : drop(left, count) + drop(right, count);
  return drop(count, count) - loss;
}

}  // namespace

TokenId MergeQueue::add_piece(Index count) {
  corpus_length_ += count;
  pieces_.push_back({count});
  return static_cast<TokenId>(pieces_.size() - 1);
}

void MergeQueue::reduce_piece(TokenId piece, Index by) {
  corpus_length_ -= by;
  auto& [count, floors] = pieces_[piece];
  for (count -= by; !floors.empty() && floors.top().key > count; floors.pop()) {
    const Entry<Index>& floor = floors.top();
    if (floor.version != pairs_[floor.pair].version) continue;
    pairs_[floor.pair].ranked_count = -1;
    mark_changed(floor.pair);
  }
}

MergeQueue::PairId MergeQueue::add_pair(TokenId left, TokenId right) {
  pairs_.push_back({left, right});
  return static_cast<PairId>(pairs_.size() - 1);
}

void MergeQueue::change_pair(PairId pair, Index by) {
  pairs_[pair].count += by;
  mark_changed(pair);
}

void MergeQueue::mark_changed(PairId id) {
  if (!std::exchange(pairs_[id].changed, true)) changed_.push_back(id);
}

void MergeQueue::set_bound(Index count, Group& group, double bound) {
  group.bound = bound;
  group_bounds_.emplace(bound, count);
}

void MergeQueue::rank(PairId id, bool exactly) {
  Pair& pair = pairs_[id];
  const Index count = pair.ranked_count = pair.count;
  ++pair.version;
  if (count == 0) return;
  const bool same_piece = pair.left == pair.right;
  const Index least = same_piece ? 2 * count : count;
  const Index left = pieces_[pair.left].count, right = pieces_[pair.right].count;
  const double global = drop(corpus_length_, count);
  double local = local_gain(count, left, right, same_piece);

  // Shrinking both pieces by this factor takes the gain about halfway to the last winner's.
  const double gap = exactly ? 0 : std::max(0.0, last_gain_ - local - global);
  const double factor = std::exp(-gap / (4 * static_cast<double>(count)));
  const auto set_floor = [&](TokenId piece) {
    const auto shrunk = std::ceil(factor * static_cast<double>(pieces_[piece].count));
    const Index floor = std::max(least, static_cast<Index>(shrunk));
    // A piece cannot fall below `least` unless the pair's count changes too.
    if (floor > least) pieces_[piece].floors.push({floor, id, pair.version});
    return floor;
  };
  const Index left_floor = set_floor(pair.left), right_floor = set_floor(pair.right);
  pair.exact = left_floor == left && right_floor == right;
  if (!pair.exact) local = local_gain(count, left_floor, right_floor, same_piece);

  Group& group = groups_[count];
  group.local_bounds.push({local, id, pair.version});
  if (local + global > group.bound) set_bound(count, group, local + global);
}

std::optional<MergeQueue::Choice> MergeQueue::best() {
  for (const PairId id : changed_) {
    pairs_[id].changed = false;
    if (pairs_[id].count != pairs_[id].ranked_count) rank(id, false);
  }
  changed_.clear();

  while (!group_bounds_.empty()) {
    const auto [bound, count] = group_bounds_.top();
    Group& group = groups_[count];
    auto& entries = group.local_bounds;
    while (!entries.empty() && entries.top().version != pairs_[entries.top().pair].version) {
      entries.pop();
    }
    if (entries.empty()) group.bound = Group{}.bound;
    if (bound != group.bound) {
      group_bounds_.pop();
      continue;
    }
    const PairId id = entries.top().pair;
    const double gain = entries.top().key + drop(corpus_length_, count);
    if (gain < bound) {
      group_bounds_.pop();
      set_bound(count, group, gain);
    } else if (!pairs_[id].exact) {
      rank(id, true);
    } else {
      last_gain_ = gain;
      return Choice{id, gain};
    }
  }
  return std::nullopt;
}

}  // namespace shardmesh::text
