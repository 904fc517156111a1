#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/unicode.hpp"

namespace shardmesh::text {

/// A normalised character, shifted left by one. The low bit is set if it starts a word.
using Letter = std::uint32_t;

constexpr Letter make_letter(char32_t character, bool initial) {
  return character << 1 | Letter{initial};
}
constexpr char32_t character_of(Letter letter) { return letter >> 1; }
constexpr bool is_initial(Letter letter) { return (letter & 1) != 0; }

/// A line feed stays in the normalised text, as a word of its own.
constexpr Letter line_feed = make_letter('\n', true);

/// BERT's normalisation and splitting into words, in one pass.
class Normalizer {
 public:
  /// Throws if the rules are out of range.
  explicit Normalizer(const WordRules& rules);

  const WordRules& rules() const { return rules_; }

  /// The room that `normalize` needs for a text of so many bytes, with one letter to spare.
  static constexpr std::size_t room_for(std::size_t bytes) { return 2 * bytes + 2; }

  /// Writes the letters of `text` and returns their end, or null if the text is not UTF-8.
  Letter* normalize(std::string_view text, Letter* out) const;

 private:
  class Writer;
  Writer write_irregular(std::string_view& text, Writer writer) const;

  WordRules rules_;
  /// What each character of the first two planes becomes, as `Writer::put` takes it.
  std::vector<std::uint32_t> actions_;
};

}  // namespace shardmesh::text
