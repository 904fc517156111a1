#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardmesh/text/vocabulary.hpp"
#include "shardmesh/text/word_rules.hpp"

namespace shardmesh {

/// The ids of several texts, one after another.
struct TokenBatch {
  std::vector<TokenId> ids;
  /// Text `i` has the ids from `offsets[i]` up to `offsets[i + 1]`.
  std::vector<Index> offsets{0};

  Index size() const { return std::ssize(offsets) - 1; }
  std::span<const TokenId> operator[](Index text) const {
    return {ids.data() + offsets[text], ids.data() + offsets[text + 1]};
  }
};

/// BERT's WordPiece tokenizer, with the ids of Hugging Face's. It never changes, so any number of
/// threads may use one at once, and copies share their tables. Encoding adds no special tokens, and
/// throws if the text is not UTF-8. A thread that encodes keeps about 3 MB of recent words and work
/// space until it ends.
class Tokenizer {
 public:
  /// What `append_lines` writes for a line feed.
  static constexpr TokenId line_end = -1;

  /// The special tokens are those of BERT's five that the vocabulary has. Throws without [UNK].
  explicit Tokenizer(Vocabulary vocabulary, WordRules rules = {});
  /// Names the special tokens: pieces without white space that stand for their id wherever a text
  /// spells them exactly.
  Tokenizer(Vocabulary vocabulary, WordRules rules, std::vector<std::string> special_tokens);

  /// Reads a vocab.txt, or a WordPiece tokenizer.json if the name ends in ".json". The latter
  /// states its own rules, which take the place of `rules`.
  static Tokenizer load(const std::filesystem::path& path, WordRules rules = {});

  const Vocabulary& vocabulary() const;
  const WordRules& rules() const;
  const std::vector<std::string>& special_tokens() const;

  std::vector<TokenId> encode(std::string_view text) const;
  /// Encodes each text, on `thread_count()` threads.
  TokenBatch encode_batch(std::span<const std::string_view> texts) const;
  template <std::same_as<std::string> Text>
  TokenBatch encode_batch(const std::vector<Text>& texts) const {
    return encode_batch(std::vector<std::string_view>(texts.begin(), texts.end()));
  }
  /// Appends the ids of `text` to `ids`, whose memory a loop can thus reuse.
  void append(std::string_view text, std::vector<TokenId>& ids) const;
  /// Like `append`, with a `line_end` for each line feed.
  void append_lines(std::string_view text, std::vector<TokenId>& ids) const;

  /// Joins pieces into words, and words with spaces, except before . , ? ! and English clitics.
  /// Throws on an id outside the vocabulary.
  std::string decode(std::span<const TokenId> ids, bool keep_special_tokens = false) const;

 private:
  struct Model;
  std::shared_ptr<const Model> model_;
};

}  // namespace shardmesh
