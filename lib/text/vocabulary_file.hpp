#pragma once

#include <filesystem>
#include <string>

#include "core/fail.hpp"
#include "shardmesh/core/file.hpp"
#include "text/unicode.hpp"

namespace shardmesh::text {

/// The UTF-8 text of a vocabulary file, without a byte-order mark.
inline std::string read_vocabulary_file(const std::filesystem::path& path) {
  constexpr Index limit = 1 << 28;
  const File file(path, File::Access::read);
  if (file.size() > limit) fail("{}: a vocabulary is at most {} MiB", path.string(), limit >> 20);
  std::string contents(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(contents)));
  if (contents.starts_with(byte_order_mark)) contents.erase(0, byte_order_mark.size());
  check_utf8(contents, path.string(), 1);
  return contents;
}

}  // namespace shardmesh::text
