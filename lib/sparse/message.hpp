#pragma once

#include <span>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/sparse/compressor.hpp"

// The wire coding of sparse values. A message is a run of coded blocks, whose sizes both ends know.
namespace shardmesh::detail {

/// The bytes of a block of `size` with `exact` values in full and `signs` of the shared magnitude.
Index coded_block_bytes(Index size, Index exact, Index signs);

class Message {
 public:
  Message() = default;
  /// Codes what `selection` picks of each block. Throws if its offsets are out of order or range.
  Message(std::span<const Range> blocks, const Selection& selection);
  /// Takes received bytes. Throws unless they are as long as their headers say.
  Message(std::span<const Range> blocks, Buffer bytes);

  std::span<const std::byte> bytes() const { return bytes_.as<const std::byte>(); }
  /// The bytes of a run of its blocks, which are a message too.
  std::span<const std::byte> bytes(Range blocks) const {
    return bytes().subspan(starts_[blocks.begin], starts_[blocks.end] - starts_[blocks.begin]);
  }
  /// The magnitudes of the picked values, in a message that was coded here.
  const Magnitudes& picked() const { return picked_; }

  /// Adds `scale` times its block number `block` to `values`, which has that block's size. Throws
  /// on an offset that is out of range.
  void add_to(Index block, float scale, std::span<float> values) const;

 private:
  Buffer bytes_;
  std::vector<Index> starts_{0};
  Magnitudes picked_;
};

}  // namespace shardmesh::detail
