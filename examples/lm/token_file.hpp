#pragma once

#include <span>

#include "program.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/text/vocabulary.hpp"

namespace lm {

/// Writes a token file: a one-dimensional .npy array of int32 ids, which can be memory-mapped.
/// Any old file stays until `commit`.
class TokenFileWriter {
 public:
  explicit TokenFileWriter(const std::filesystem::path& path);

  void append(std::span<const sm::TokenId> ids);
  void commit();
  sm::Index size() const { return size_; }

 private:
  sm::FileReplacement replacement_;
  sm::File file_;
  sm::Index data_offset_;
  sm::Index size_ = 0;
};

}  // namespace lm
