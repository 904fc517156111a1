#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/chunk_tables.hpp"
#include "text/normalizer.hpp"
#include "text/piece_trie.hpp"

namespace shardmesh::text {

/// Turns text without special tokens into ids.
///
/// It cuts a block of text into chunks. Most are one piece, and most others were seen lately. Those
/// that are left are gathered, normalised and matched in one go. Each stage is a loop of its own
/// over the block, which hardly branches, so that its waits for memory overlap.
class Encoder {
 public:
  /// The vocabulary must have [UNK].
  Encoder(const Vocabulary& vocabulary, const WordRules& rules);

  const WordRules& rules() const { return normalizer_.rules(); }

  /// Appends the ids of `text`, with `Tokenizer::line_end` for each line feed if `mark_lines`.
  /// Returns false if the text is not UTF-8.
  bool append(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const;

 private:
  class Block;

  /// True if a piece is one word that normalises to itself, and short enough for `WholeWords`.
  bool is_whole_word(std::string_view piece) const;

  Normalizer normalizer_;
  PieceTrie trie_;
  WholeWords whole_words_;
  /// No two encoders of a process have the same.
  std::uint64_t serial_number_;
};

}  // namespace shardmesh::text
