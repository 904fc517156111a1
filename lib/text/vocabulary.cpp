#include "shardmesh/text/vocabulary.hpp"

#include <algorithm>
#include <numeric>

#include "text/vocabulary_file.hpp"

namespace shardmesh {
namespace {

std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(text::ascii_spaces) + 1);
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> pieces) : pieces_(std::move(pieces)) {
  if (size() > size_limit) fail("a vocabulary has at most {} pieces, not {}", size_limit, size());
  for (Index id = 0; id < size(); ++id) {
    const std::string& piece = pieces_[id];
    if (piece.empty()) fail("piece {} of the vocabulary is empty", id);
    if (piece.find('\n') != piece.npos) fail("piece {} of the vocabulary holds a line feed", id);
    if (text::find_invalid_utf8(piece) != piece.npos) {
      fail("piece {} of the vocabulary is invalid UTF-8", id);
    }
  }
  // From the last id down, so that it is the one that stays of a piece listed twice.
  sorted_ids_.resize(pieces_.size());
  std::iota(sorted_ids_.rbegin(), sorted_ids_.rend(), 0);
  std::stable_sort(sorted_ids_.begin(), sorted_ids_.end(),
                   [&](TokenId a, TokenId b) { return pieces_[a] < pieces_[b]; });
  sorted_ids_.erase(std::unique(sorted_ids_.begin(), sorted_ids_.end(),
                                [&](TokenId a, TokenId b) { return pieces_[a] == pieces_[b]; }),
                    sorted_ids_.end());
}

Vocabulary Vocabulary::load(const std::filesystem::path& path) {
  const std::string contents = text::read_vocabulary_file(path);
  std::vector<std::string> pieces;
  for (std::string_view rest = trim_end(contents); !rest.empty();) {
    const std::size_t length = std::min(rest.find('\n'), rest.size());
    const std::string_view piece = trim_end(rest.substr(0, length));
    if (piece.empty()) {
      fail(
          "{}, line {}: a blank line would shift the ids after it; delete it, or keep its id with "
          "a piece such as [unused0]",
          path.string(), pieces.size() + 1);
    }
    if (piece.find('\r') != piece.npos) {
      fail("{}, line {}: a carriage return inside a piece; lines must end in LF or CRLF",
           path.string(), pieces.size() + 1);
    }
    if (std::ssize(pieces) == size_limit) {
      fail("{}: a vocabulary has at most {} pieces", path.string(), size_limit);
    }
    pieces.emplace_back(piece);
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return Vocabulary(std::move(pieces));
}

void Vocabulary::save(const std::filesystem::path& path) const {
  std::string contents;
  for (const std::string& piece : pieces_) {
    if (trim_end(piece) != piece || piece.find('\r') != piece.npos) {
      fail("cannot write {}: the white space in \"{}\" would be lost", path.string(), piece);
    }
    contents.append(piece).push_back('\n');
  }
  replace_file(path, std::as_bytes(std::span(contents)));
}

const std::string& Vocabulary::piece(TokenId id) const {
  if (id < 0 || id >= size()) fail("id {} is outside a vocabulary of {} pieces", id, size());
  return pieces_[id];
}

std::optional<TokenId> Vocabulary::find(std::string_view piece) const {
  const auto found = std::partition_point(sorted_ids_.begin(), sorted_ids_.end(),
                                          [&](TokenId id) { return pieces_[id] < piece; });
  if (found == sorted_ids_.end() || pieces_[*found] != piece) return std::nullopt;
  return *found;
}

}  // namespace shardmesh
