#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <queue>
#include <unordered_map>
#include <vector>

#include "shardmesh/text/vocabulary.hpp"

namespace shardmesh::text {

/// Finds the pair of pieces whose merge most raises the corpus likelihood, as the counts change.
///
/// A pair's gain is a local term, from its own count and those of its two pieces, plus a global
/// term, from its own count and the length of the corpus. Every merge changes the gain of every
/// pair, so the queue keeps upper bounds and makes exact only those that come to the top:
/// - Pairs of equal count share their global term, which only falls, and form one group.
/// - The local term rises as a piece gets rarer. A bound holds until a piece falls below a floor,
///   which is set the lower the further the pair is from winning.
class MergeQueue {
 public:
  using PairId = std::uint32_t;

  struct Choice {
    PairId pair;
    double gain;
  };

  /// Numbers a new piece. Its count may only fall afterwards.
  TokenId add_piece(Index count);
  void reduce_piece(TokenId piece, Index by);

  /// Numbers a new pair, which does not occur yet.
  PairId add_pair(TokenId left, TokenId right);
  void change_pair(PairId pair, Index by);
  TokenId left(PairId pair) const { return pairs_[pair].left; }
  TokenId right(PairId pair) const { return pairs_[pair].right; }
  Index count(PairId pair) const { return pairs_[pair].count; }

  /// The pair with the greatest gain, if any occurs. Ties go to the commoner, then the older pair.
  std::optional<Choice> best();

 private:
  struct Pair {
    TokenId left, right;
    Index count = 0;
    /// The count with which it was last ranked; -1 if it must be ranked again in any case.
    Index ranked_count = 0;
    /// Entries in the queues with another version are void.
    std::uint32_t version = 0;
    bool exact = false;
    bool changed = false;
  };

  template <class Key>
  struct Entry {
    Key key;
    PairId pair;
    std::uint32_t version;

    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : pair > other.pair;
    }
  };

  struct Piece {
    Index count;
    std::priority_queue<Entry<Index>> floors;
  };

  struct Group {
    std::priority_queue<Entry<double>> local_bounds;
    /// Its key in `group_bounds_`. Entries there with another are void.
    double bound = -std::numeric_limits<double>::infinity();
  };

  void mark_changed(PairId id);
  void rank(PairId id, bool exactly);
  void set_bound(Index count, Group& group, double bound);

  std::vector<Piece> pieces_;
  std::vector<Pair> pairs_;
  std::vector<PairId> changed_;
  std::unordered_map<Index, Group> groups_;
  std::priority_queue<std::pair<double, Index>> group_bounds_;
  Index corpus_length_ = 0;
  double last_gain_ = -std::numeric_limits<double>::infinity();
};

}  // namespace shardmesh::text
