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
  /// A chunk's first byte. 64 bytes can be read from there.
  const char* bytes(std::uint32_t chunk) const { return &text_[offsets_[chunk]]; }
  /// A chunk's length, or `most` if that is less. `most` is at most 56.
  std::uint32_t length(std::uint32_t chunk, std::uint32_t most) const {
    const std::uint32_t offset = offsets_[chunk];
    const auto stops = load<std::uint64_t>(&stops_[offset / 8]);
    return std::countr_zero(stops >> offset % 8 >> 1 | 1ULL << (most - 1)) + 1;
  }
  /// The length of a chunk that is not a line feed.
  std::size_t full_length(std::uint32_t chunk) const;

 private:
  std::unique_ptr<char[]> text_;
  /// A bit for each byte, set if no earlier chunk goes on through it.
  std::unique_ptr<std::uint8_t[]> stops_;
  std::unique_ptr<std::uint32_t[]> offsets_;
  std::uint32_t size_ = 0;
};

}  // namespace shardmesh::text
