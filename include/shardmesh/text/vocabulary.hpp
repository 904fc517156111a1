#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardmesh/core/shape.hpp"

namespace shardmesh {

/// A piece's position in its vocabulary.
using TokenId = std::int32_t;

/// The pieces of a WordPiece model, in the order of their ids. A piece that continues a word starts
/// with "##".
class Vocabulary {
 public:
  static constexpr Index size_limit = 1 << 24;
  static constexpr std::string_view continuation = "##";
  static constexpr std::string_view unknown = "[UNK]";
  /// BERT's special tokens, in the order in which a trained vocabulary starts with them.
  static constexpr std::string_view special_tokens[] = {"[PAD]", unknown, "[CLS]", "[SEP]",
                                                        "[MASK]"};

  /// Throws if a piece is empty, holds a line feed or is not UTF-8.
  explicit Vocabulary(std::vector<std::string> pieces);

  /// Reads a vocab.txt: one piece a line. Errors name the file and the line.
  static Vocabulary load(const std::filesystem::path& path);
  /// Replaces `path` atomically with a vocab.txt.
  void save(const std::filesystem::path& path) const;

  Index size() const { return std::ssize(pieces_); }
  const std::vector<std::string>& pieces() const { return pieces_; }
  /// Throws if there is no such id.
  const std::string& piece(TokenId id) const;
  /// The id of a piece; its last one, if it is listed twice.
  std::optional<TokenId> find(std::string_view piece) const;
  /// The ids that `find` can return, in the byte order of their pieces.
  const std::vector<TokenId>& sorted_ids() const { return sorted_ids_; }

 private:
  std::vector<std::string> pieces_;
  std::vector<TokenId> sorted_ids_;
};

}  // namespace shardmesh
