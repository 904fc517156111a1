#include "text/normalizer.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace shardmesh::text {
namespace {

constexpr char32_t tabled_characters = 0x20000;

// An action is a letter, shifted left over these flags.
constexpr std::uint32_t writes = 1;
constexpr std::uint32_t separates = 2;
constexpr int flag_bits = 2;
/// The action of a character that becomes several, or whose place among its neighbours may change.
constexpr std::uint32_t irregular = ~0U;

std::uint32_t action_of(const Normalized& normalized) {
  const auto write = [&](bool initial) {
    return make_letter(normalized.character, initial) << flag_bits | writes;
  };
  switch (normalized.role) {
    case Role::letter: return write(false);
    case Role::isolated: return write(true) | separates;
    case Role::space: return normalized.character == '\n' ? write(true) | separates : separates;
    default: return 0;
  }
}

std::uint32_t action_of(const Expansion& expansion) {
  std::uint32_t action = 0;
  for (const Normalized& normalized : expansion) {
    if (normalized.role == Role::deleted) continue;
    if (action != 0 || normalized.combining_class != 0) return irregular;
    action = action_of(normalized);
  }
  return action;
}

/// Decodes a character of two or three bytes, in line. Anything else gives one that is not tabled.
char32_t peek_short_character(const std::uint8_t* bytes, int& length) {
  const std::uint32_t first = bytes[0], second = bytes[1] ^ 0x80U, third = bytes[2] ^ 0x80U;
  if (first < 0xE0) {
    length = 2;
    return first >= 0xC2 && second < 0x40 ? (first & 0x1F) << 6 | second : tabled_characters;
  }
  length = 3;
  const char32_t character = (first & 0x0F) << 12 | second << 6 | third;
  const bool valid = first < 0xF0 && (second | third) < 0x40 && character >= 0x800;
  return valid ? character : tabled_characters;
}

}  // namespace

/// Appends letters without branching, and marks those that start words.
class Normalizer::Writer {
 public:
  explicit Writer(Letter* out) : out_(out) {}

  void put(std::uint32_t action) {
    *out_ = action >> flag_bits | between_words_;
    out_ += action & writes;
    between_words_ = ((between_words_ & ~action) | action / separates) & 1;
  }

  Letter* end() const { return out_; }

 private:
  Letter* out_;
  std::uint32_t between_words_ = 1;
};

Normalizer::Normalizer(const WordRules& rules) : rules_(rules), actions_(tabled_characters + 1) {
  if (rules.max_word_length < 1 || rules.max_word_length > WordRules::length_limit) {
    fail("the longest word must have 1 to {} characters, not {}", WordRules::length_limit,
         rules.max_word_length);
  }
  for (char32_t character = 0; character < tabled_characters; ++character) {
    const bool surrogate = character >= 0xD800 && character < 0xE000;
    actions_[character] = surrogate ? irregular : action_of(expand(character, rules));
  }
  actions_.back() = irregular;
}

// Takes one character off `text`, and the combining marks after it if NFD may reorder them.
Normalizer::Writer Normalizer::write_irregular(std::string_view& text, Writer writer) const {
  const std::int32_t first = take_character(text);
  if (first < 0) return Writer(nullptr);
  if (first < std::int32_t{tabled_characters} && actions_[first] != irregular) {
    writer.put(actions_[first]);
    return writer;
  }
  std::vector<Normalized> marks;
  const auto add = [&](const Expansion& expansion) {
    for (const Normalized& normalized : expansion) {
      if (normalized.combining_class == 0) {
        writer.put(action_of(normalized));
      } else if (normalized.role != Role::deleted) {
        marks.push_back(normalized);
      }
    }
  };
  add(expand(first, rules_));
  if (marks.empty()) return writer;
  for (std::string_view rest = text;; text = rest) {
    const std::int32_t next = take_character(rest);
    if (next < 0) break;
    const Expansion expansion = expand(next, rules_);
    if (expansion.size > 0 && expansion.begin()->combining_class == 0) break;
    add(expansion);
  }
  std::stable_sort(marks.begin(), marks.end(), [](const Normalized& a, const Normalized& b) {
    return a.combining_class < b.combining_class;
  });
  for (const Normalized& mark : marks) writer.put(action_of(mark));
  return writer;
}

Letter* Normalizer::normalize(std::string_view text, Letter* out) const {
  const auto* next = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto* const end = next + text.size();
  const std::uint32_t* const actions = actions_.data();
  Writer writer(out);
  while (next < end) {
    if (*next < 0x80) {
      writer.put(actions[*next++]);
      continue;
    }
    int length = 0;
    const std::uint32_t action =
        end - next >= 3 ? actions[peek_short_character(next, length)] : irregular;
    if (action != irregular) [[likely]] {
      writer.put(action);
      next += length;
      continue;
    }
    std::string_view rest = text.substr(text.size() - (end - next));
    writer = write_irregular(rest, writer);
    if (writer.end() == nullptr) break;
    next = end - rest.size();
  }
  return writer.end();
}

}  // namespace shardmesh::text
