#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/text/vocabulary.hpp"
#include "text/normalizer.hpp"

namespace shardmesh::text {

/// Greedy longest match, on a double-array trie of the pieces.
///
/// The trie's symbols tell a word's first letter from the others. So "the" and "##ing" hang from
/// one root, and no match runs on into the next word.
class PieceTrie {
 public:
  /// The vocabulary must have [UNK].
  PieceTrie(const Vocabulary& vocabulary, int max_word_length);

  /// Splits lines of words into pieces. Writes their ids to `ids`, and for each line feed the
  /// number of ids before it to `line_ends`. `letters` is overwritten. All three need room for two
  /// elements more than there are letters.
  void match(std::span<Letter> letters, TokenId* ids, std::uint32_t* line_ends) const;

 private:
  using Symbol = std::uint32_t;
  /// An id or one of the marks, shifted left over a bit that tells if it starts a word.
  using Match = std::int32_t;

  /// The child for a symbol is at `base + symbol`, if its `parent` is this node. The root's
  /// children are at the symbols themselves, and each has a match.
  struct Node {
    std::uint32_t base = 0;
    std::uint32_t parent = ~0U;
    Match match = -1;
  };
  class Builder;
  struct Walk;

  Symbol symbol_of(Letter letter) const;
  void walk_together(std::span<Walk> walks, const Symbol* symbols, Match* matches) const;

  /// The even symbol of each character. The last entry stands for all later characters.
  std::vector<Symbol> symbols_;
  Buffer nodes_;
  TokenId unknown_;
  std::uint32_t max_word_length_;
};

}  // namespace shardmesh::text
