#include "shardmesh/text/reader.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/fail.hpp"
#include "shardmesh/core/threads.hpp"
#include "text/unicode.hpp"

namespace shardmesh {
namespace {

Index count_line_feeds(std::string_view text) {
  // Counting in bytes lets the compiler fill its vectors.
  Index total = 0;
  for (std::size_t begin = 0; begin < text.size(); begin += 240) {
    std::uint8_t count = 0;
    for (const char byte : text.substr(begin, 240)) count += static_cast<int>(byte == '\n');
    total += count;
  }
  return total;
}

bool is_ascii_letter_or_digit(char byte) {
  return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/// True if a special token lies across `place`, or may once more text follows.
bool splits_token(std::string_view text, std::size_t place, const ReaderOptions& options) {
  for (const std::string& token : options.special_tokens) {
    for (std::size_t before = 1; before < token.size() && before <= place; ++before) {
      if (token.starts_with(text.substr(place - before, token.size()))) return true;
    }
  }
  return false;
}

/// The last place where a passage may end, whatever follows `text`; 0 if there is none.
std::size_t last_cut(std::string_view text, const ReaderOptions& options) {
  for (std::size_t place = text.size(); place-- > 0;) {
    if (!is_ascii_letter_or_digit(text[place]) &&
        text::starts_with_separator(text.substr(place), options.rules) &&
        !splits_token(text, place, options)) {
      return place;
    }
  }
  return 0;
}

/// Leaves out those characters of a text without a cut that cannot change its ids. Returns false
/// if it stopped at invalid UTF-8.
bool shorten_word(std::string& word, const ReaderOptions& options) {
  // Room for the longest word and the longest special token. The end stays for the same reason.
  constexpr std::size_t enough = 2 * WordRules::length_limit + 1;
  const bool may_skip_ascii =
      std::none_of(options.special_tokens.begin(), options.special_tokens.end(),
                   [](const std::string& token) { return is_ascii_letter_or_digit(token[0]); });
  std::string_view rest = word;
  std::string kept;
  std::size_t letters = 0, deleted = 0;
  while (rest.size() > enough) {
    const std::string_view before = rest;
    const std::int32_t character = text::take_character(rest);
    if (character < 0) return false;
    const text::Role role = [&] {
      for (const text::Normalized& part : text::expand(character, options.rules)) {
        if (part.role != text::Role::deleted) return part.role;
      }
      return text::Role::deleted;
    }();
    const bool starts_token =
        std::any_of(options.special_tokens.begin(), options.special_tokens.end(),
                    [&](const std::string& token) { return before.starts_with(token); });
    if (starts_token || role == text::Role::space || role == text::Role::isolated) letters = 0;
    deleted = role == text::Role::deleted && !starts_token ? deleted + 1 : 0;
    if (deleted == 0) ++letters;
    // A zero-width space keeps what is left from spelling a special token.
    if (letters <= enough && deleted <= enough) {
      kept.append(before.substr(0, before.size() - rest.size()));
    } else if (!kept.ends_with("\u200B")) {
      kept.append("\u200B");
    } else if (letters > enough && may_skip_ascii) {
      while (rest.size() > enough && is_ascii_letter_or_digit(rest[0])) rest.remove_prefix(1);
    }
  }
  word = kept.append(rest);
  return true;
}

}  // namespace

TextReader::TextReader(const std::filesystem::path& path, ReaderOptions options)
    : path_(path), options_(std::move(options)) {
  const int part = options_.part, parts = options_.parts;
  if (part < 0 || part >= parts || options_.passage_bytes < 4) {
    fail("cannot read part {} of {} in passages of {} bytes", part, parts, options_.passage_bytes);
  }
  std::error_code no_size;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, no_size));
  if (no_size && part > 0 && std::filesystem::exists(path)) {
    end_ = 0;
    return;
  }
  stream_.open(path, std::ios::binary);
  if (!stream_) fail("cannot open {}: {}", path.string(), std::strerror(errno));
  if (no_size || parts == 1) return;
  if (part + 1 < parts) end_ = after_white_space(size / parts * (part + 1));
  if (part > 0) begin_ = position_ = after_white_space(size / parts * part);
  stream_.seekg(begin_);
}

Index TextReader::after_white_space(Index offset) {
  stream_.seekg(offset);
  for (char byte = 0; stream_.get(byte);) {
    ++offset;
    if (text::ascii_spaces.find(byte) != std::string_view::npos) break;
  }
  if (stream_.bad()) fail("cannot read {}: {}", path_.string(), std::strerror(errno));
  stream_.clear();
  return offset;
}

// Returns false once nothing is left.
bool TextReader::read_more(std::string& text) {
  const Index wanted = std::min(options_.passage_bytes, end_ - position_);
  if (wanted == 0) return false;
  const std::size_t before = text.size();
  text.resize(before + wanted);
  const Index count = stream_.read(&text[before], wanted).gcount();
  if (stream_.bad()) fail("cannot read {}: {}", path_.string(), std::strerror(errno));
  text.resize(before + count);
  if (position_ == 0 && text.starts_with(text::byte_order_mark)) {
    text.erase(0, text::byte_order_mark.size());
  }
  position_ += count;
  if (count < wanted) end_ = position_;
  return position_ < end_;
}

bool TextReader::read_passage(std::string& passage) {
  passage = rest_;
  rest_.clear();
  while (read_more(passage)) {
    if (const std::size_t cut = last_cut(passage, options_); cut > 0) {
      rest_.assign(passage, cut);
      passage.resize(cut);
      break;
    }
    // Invalid text is handed on as it is, to be reported in its turn.
    if (!shorten_word(passage, options_)) break;
  }
  return !passage.empty();
}

void TextReader::check_encoding(Index passages) const {
  Index line = 1 + line_feeds_;
  if (begin_ > 0) {
    TextReader earlier(path_);
    earlier.end_ = begin_;
    for (std::string text; earlier.position_ < earlier.end_; text.clear()) {
      earlier.read_more(text);
      line += count_line_feeds(text);
    }
  }
  for (Index index = 0; index < passages; ++index) {
    text::check_utf8(passages_[index], path_.string(), line);
    line += count_line_feeds(passages_[index]);
  }
}

Index TextReader::process(Index most, FunctionRef<void(Index, std::string_view)> work) {
  if (most < 1) fail("cannot read {} passages at a time", most);
  passages_.resize(most);
  Index count = 0;
  while (count < most && read_passage(passages_[count])) ++count;
  try {
    parallel_for(count, [&](Index index) { work(index, passages_[index]); });
  } catch (const Error&) {
    check_encoding(count);
    throw;
  }
  for (Index index = 0; index < count; ++index) line_feeds_ += count_line_feeds(passages_[index]);
  return count;
}

}  // namespace shardmesh
