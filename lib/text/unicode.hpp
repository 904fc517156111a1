#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardmesh/core/shape.hpp"
#include "shardmesh/text/word_rules.hpp"

namespace shardmesh::text {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view ascii_spaces = " \t\r\n";

/// Takes the first character off `text`. Returns -1 and takes nothing if there is no valid one.
std::int32_t take_character(std::string_view& text);
void append_character(char32_t character, std::string& text);

/// The offset of the first byte that is not valid UTF-8, or npos.
std::size_t find_invalid_utf8(std::string_view text);
/// Throws the Error for a text that is not UTF-8.
[[noreturn]] void fail_on_encoding(std::string_view operation, std::string_view text);
/// If `text` is not UTF-8, throws an Error with its file and line.
void check_utf8(std::string_view text, std::string_view file, Index first_line);

/// What a character does in splitting text into words.
enum class Role : std::uint8_t { deleted, space, letter, isolated };

/// One character of the normalised text.
struct Normalized {
  char32_t character;
  Role role;
  /// Where accents are stripped, the canonical combining class; else 0.
  std::uint8_t combining_class;
};

/// What one character normalises to. Stripped accents are listed as deleted; a control character,
/// which goes before accents are looked at, leaves nothing.
struct Expansion {
  std::array<Normalized, 4> characters;
  int size = 0;

  const Normalized* begin() const { return characters.data(); }
  const Normalized* end() const { return begin() + size; }
};

Expansion expand(char32_t character, const WordRules& rules);

/// True if `text` starts with a character that ends any word before it.
bool starts_with_separator(std::string_view text, const WordRules& rules);

}  // namespace shardmesh::text
