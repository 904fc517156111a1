#pragma once

#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/shape.hpp"
#include "shardmesh/text/word_rules.hpp"

namespace shardmesh {

struct ReaderOptions {
  /// The rules and the special tokens of whatever takes the passages.
  WordRules rules;
  std::vector<std::string> special_tokens;
  /// Reads only this one of `parts` nearly equal parts, cut at white space. All of a pipe is part
  /// 0.
  int part = 0;
  int parts = 1;
  /// About how long a passage is.
  Index passage_bytes = 1 << 18;
};

/// Streams a UTF-8 file or pipe in bounded memory, as passages that split no word and no special
/// token. They hold the file's bytes without a byte-order mark, except that a word longer than a
/// passage may be shortened to one with the same ids.
class TextReader {
 public:
  explicit TextReader(const std::filesystem::path& path, ReaderOptions options = {});

  /// Reads up to `most` more passages, calls `work(i, passage)` for the i-th of them on
  /// `thread_count()` threads, and returns how many there were: 0 at the end. If `work` throws an
  /// Error and the text is not UTF-8, this throws one that names the file and the line.
  Index process(Index most, FunctionRef<void(Index, std::string_view)> work);

  /// How many bytes have been read so far.
  Index bytes_read() const { return position_ - begin_; }

 private:
  Index after_white_space(Index offset);
  bool read_more(std::string& text);
  bool read_passage(std::string& passage);
  void check_encoding(Index passages) const;

  std::filesystem::path path_;
  ReaderOptions options_;
  std::ifstream stream_;
  Index begin_ = 0;
  Index position_ = 0;
  Index end_ = std::numeric_limits<Index>::max();
  /// Line feeds from `begin_` to the current passages.
  Index line_feeds_ = 0;
  std::vector<std::string> passages_;
  /// What was read past the last passage.
  std::string rest_;
};

}  // namespace shardmesh
