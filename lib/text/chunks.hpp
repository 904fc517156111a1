#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace shardmesh::text {

static_assert(std::endian::native == std::endian::little);

template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Uninitialised work space, with room for reads and writes of a fixed size to run past its end.
template <class T>
std::unique_ptr<T[]> padded_array(std::size_t count) {
  return std::make_unique_for_overwrite<T[]>(count + 128);
}

/// A block of text, cut into chunks: the ASCII punctuation marks, and what lies between them and
/// ASCII white space. No word spans two chunks.
class Chunks {
 public:
  /// For blocks of up to `capacity` bytes.
  explicit Chunks(std::size_t capacity);

  /// Copies `block`, with ASCII in lower case if asked. With `line_feeds`, they are chunks too.
  void cut(std::string_view block, bool lowercase, bool line_feeds);

  std::uint32_t size() const { return size_; }
  /// At least 64 bytes can be read from the start of a chunk.
  std::string_view operator[](std::size_t chunk) const {
    return {&text_[begins_[chunk]], ends_[chunk] - begins_[chunk]};
  }

 private:
  std::unique_ptr<char[]> text_;
  std::unique_ptr<std::uint32_t[]> begins_;
  std::unique_ptr<std::uint32_t[]> ends_;
  std::uint32_t size_ = 0;
};

}  // namespace shardmesh::text
