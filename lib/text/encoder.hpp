#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/normalizer.hpp"
#include "text/piece_trie.hpp"

namespace shardmesh::text {

/// Turns text without special tokens into ids.
///
/// It cuts a block of text into chunks at ASCII white space and punctuation. Most chunks are one
/// piece, which one probe of a hash table finds. The others are gathered, normalised and matched
/// in one go, and their ids spliced in.
class Encoder {
 public:
  /// The vocabulary must have [UNK].
  Encoder(const Vocabulary& vocabulary, const WordRules& rules);

  const WordRules& rules() const { return normalizer_.rules(); }

  /// Appends the ids of `text`, with `Tokenizer::line_end` for each line feed if `mark_lines`.
  /// Returns false if the text is not UTF-8.
  bool append(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const;

 private:
  /// A chunk of up to 12 bytes that is one piece. An empty entry holds a space, as no chunk does.
  struct Entry {
    std::uint64_t head = ' ';
    std::uint32_t tail = 0;
    TokenId id = 0;
  };
  struct Block;

  std::size_t place_of(const Entry& entry) const;
  void add_whole_word(std::string_view word, TokenId id);
  void look_up_chunks(Block& block) const;
  bool match_missed_chunks(Block& block) const;

  Normalizer normalizer_;
  PieceTrie trie_;
  /// One entry a place. Of two pieces that want a place, the later and so rarer is left to the
  /// trie.
  std::vector<Entry> whole_words_;
  int hash_shift_;
};

}  // namespace shardmesh::text
