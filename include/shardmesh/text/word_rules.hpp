#pragma once

namespace shardmesh {

/// How text becomes words. The defaults are those of an uncased BERT.
struct WordRules {
  /// The most that `max_word_length` may be.
  static constexpr int length_limit = 1000;

  bool lowercase = true;
  /// Decomposes characters (NFD) and deletes the nonspacing marks.
  bool strip_accents = true;
  /// Makes each CJK ideograph a word.
  bool isolate_ideographs = true;
  /// A word of more characters is unknown.
  int max_word_length = 100;

  static constexpr WordRules uncased() { return {}; }
  static constexpr WordRules cased() { return {.lowercase = false, .strip_accents = false}; }
};

}  // namespace shardmesh
