#include "text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "core/fail.hpp"

namespace shardmesh::text {
namespace {

bool is_ideograph(char32_t character) {
  // BERT's blocks as Hugging Face lists them, which leaves out 2B820 to 2B91F.
  constexpr std::pair<char32_t, char32_t> blocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::any_of(std::begin(blocks), std::end(blocks), [&](const auto& block) {
    return block.first <= character && character <= block.second;
  });
}

Role role_of(char32_t character, const WordRules& rules) {
  switch (utf8proc_category(static_cast<std::int32_t>(character))) {
    case UTF8PROC_CATEGORY_CC:
      return character == '\t' || character == '\n' || character == '\r' ? Role::space
                                                                         : Role::deleted;
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_CO: return Role::deleted;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP: return Role::space;
    case UTF8PROC_CATEGORY_PC:
    case UTF8PROC_CATEGORY_PD:
    case UTF8PROC_CATEGORY_PS:
    case UTF8PROC_CATEGORY_PE:
    case UTF8PROC_CATEGORY_PI:
    case UTF8PROC_CATEGORY_PF:
    case UTF8PROC_CATEGORY_PO: return Role::isolated;
    case UTF8PROC_CATEGORY_SM:
    case UTF8PROC_CATEGORY_SC:
    case UTF8PROC_CATEGORY_SK: return character < 0x80 ? Role::isolated : Role::letter;
    default:
      if (character == 0xFFFD) return Role::deleted;
      return rules.isolate_ideographs && is_ideograph(character) ? Role::isolated : Role::letter;
  }
}

}  // namespace

std::int32_t take_character(std::string_view& text) {
  std::int32_t character = -1;
  const auto length = utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()),
                                       std::ssize(text), &character);
  if (length <= 0) return -1;
  text.remove_prefix(length);
  return character;
}

void append_character(char32_t character, std::string& text) {
  std::uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes),
              utf8proc_encode_char(static_cast<std::int32_t>(character), bytes));
}

std::size_t find_invalid_utf8(std::string_view text) {
  std::string_view rest = text;
  while (take_character(rest) >= 0) {
  }
  return rest.empty() ? std::string_view::npos : text.size() - rest.size();
}

void fail_on_encoding(std::string_view operation, std::string_view text) {
  fail("{}: invalid UTF-8 at byte {}", operation, find_invalid_utf8(text));
}

void check_utf8(std::string_view text, std::string_view file, Index first_line) {
  const std::size_t offset = find_invalid_utf8(text);
  if (offset == std::string_view::npos) return;
  fail("{}, line {}: invalid UTF-8 (byte 0x{:02X}); save the file as UTF-8", file,
       first_line + std::count(text.begin(), text.begin() + offset, '\n'),
       static_cast<std::uint8_t>(text[offset]));
}

Expansion expand(char32_t character, const WordRules& rules) {
  const Role whole = role_of(character, rules);
  if (whole == Role::deleted) return {};
  std::array<std::int32_t, 4> parts{static_cast<std::int32_t>(character)};
  Expansion result{.size = 1};
  if (rules.strip_accents) {
    // No canonical decomposition has more than four characters.
    result.size = static_cast<int>(
        utf8proc_decompose_char(parts[0], parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr));
  } else if (rules.lowercase && character == U'\u0130') {
    // The one character whose lower case is two, which utf8proc's mapping cannot give.
    parts = {'i', 0x307};
    result.size = 2;
  }
  for (int index = 0; index < result.size; ++index) {
    const std::int32_t part = parts[index];
    Normalized& normalized = result.characters[index];
    normalized.character = rules.lowercase ? utf8proc_tolower(part) : part;
    normalized.role = normalized.character == character ? whole : role_of(part, rules);
    if (rules.strip_accents) {
      const utf8proc_property_t& property = *utf8proc_get_property(part);
      normalized.combining_class = property.combining_class;
      if (property.category == UTF8PROC_CATEGORY_MN) normalized.role = Role::deleted;
    }
  }
  return result;
}

bool starts_with_separator(std::string_view text, const WordRules& rules) {
  const std::int32_t character = take_character(text);
  if (character < 0) return false;
  const Expansion expansion = expand(character, rules);
  return expansion.size > 0 &&
         (expansion.begin()->role == Role::space || expansion.begin()->role == Role::isolated);
}

}  // namespace shardmesh::text
