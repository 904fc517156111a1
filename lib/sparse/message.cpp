// A block is a header, the exact values, their offsets, the offsets of the values that have the
// shared magnitude, their signs, and padding to 4 bytes. Where that would be no shorter than all of
// the block's values, it is a header and those.
#include "sparse/message.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/fail.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/kernels/sparse_coding.hpp"
#include "sparse/blocks.hpp"

namespace shardmesh::detail {
namespace {

constexpr Index word = sizeof(float);

struct Header {
  std::uint16_t exact = 0;  ///< The block's size, if it is dense.
  std::uint16_t signs = 0;
  float magnitude = 0;
};
static_assert(block_size <= UINT16_MAX);

/// Where the pieces of a coded block begin.
struct Sections {
  Sections(Index size, Index exact, Index signs)
      : exact_offsets(values + exact * word),
        sign_offsets(exact_offsets + (exact < size ? kernels::offset_bytes(exact, size) : 0)),
        sign_bits(sign_offsets + kernels::offset_bytes(signs, size)),
        end(round_up(sign_bits + ceil_div(signs, 8), word)) {}

  static constexpr Index values = sizeof(Header);
  Index exact_offsets, sign_offsets, sign_bits, end;
};

void require_ascending(const std::uint32_t* offsets, Index count, Index size) {
  bool valid = count >= 0 && count <= size && (count == 0 || offsets[count - 1] < size);
  if (valid) {
    std::uint32_t descents = 0;
    for (Index i = 1; i < count; ++i) descents += offsets[i - 1] >= offsets[i] ? 1 : 0;
    valid = descents == 0;
  }
  if (!valid) fail("the compressor's offsets must ascend, and lie in their block of {}", size);
}

Buffer encode_dense(Picks picks, Index count, Index size) {
  Buffer coded(Sections(size, size, 0).end);
  std::memset(coded.data(), 0, coded.size());
  const Header header{.exact = static_cast<std::uint16_t>(size)};
  std::memcpy(coded.data(), &header, sizeof header);
  auto* const values = reinterpret_cast<float*>(coded.data() + Sections::values);
  for (Index i = 0; i < count; ++i) values[picks.offsets[i]] = picks.values[i];
  return coded;
}

Buffer encode_block(Picks picks, Index count, float magnitude, Index size) {
  const PickRoom rooms[2];
  const Picks shared = rooms[0].picks(), full = magnitude > 0 ? rooms[1].picks() : picks;
  const Index signs =
      magnitude > 0 ? kernels::split_by_magnitude(picks, count, magnitude, shared, full) : 0;
  const Index exact = count - signs;
  const Sections at(size, exact, signs);
  if (at.end >= Sections(size, size, 0).end) return encode_dense(picks, count, size);

  Buffer coded(at.end);
  std::byte* const bytes = coded.data();
  std::memset(bytes + at.end - word, 0, word);
  const Header header{static_cast<std::uint16_t>(exact), static_cast<std::uint16_t>(signs),
                      magnitude};
  std::memcpy(bytes, &header, sizeof header);
  std::memcpy(bytes + Sections::values, full.values, exact * word);
  kernels::encode_offsets({full.offsets, full.offsets + exact}, size, bytes + at.exact_offsets);
  kernels::encode_offsets({shared.offsets, shared.offsets + signs}, size, bytes + at.sign_offsets);
  kernels::encode_signs({shared.values, shared.values + signs}, bytes + at.sign_bits);
  return coded;
}

Header header_at(const std::byte* coded) {
  Header header;
  std::memcpy(&header, coded, sizeof header);
  return header;
}

[[noreturn]] void fail_on_damage(std::string_view cause) {
  fail("a sparse gradient arrived damaged: {}", cause);
}

}  // namespace

Index coded_block_bytes(Index size, Index exact, Index signs) {
  return std::min(Sections(size, exact, signs).end, Sections(size, size, 0).end);
}

Message::Message(std::span<const Range> blocks, const Selection& selection) {
  std::vector<Buffer> coded(blocks.size());
  std::vector<Magnitudes> picked(blocks.size());
  parallel_for(std::ssize(blocks), [&](Index block) {
    const PickRoom room;
    const Picks picks = room.picks();
    const Index count = selection.pick(blocks[block], picks), size = blocks[block].size();
    require_ascending(picks.offsets, count, size);
    picked[block] = kernels::measure({picks.values, picks.values + count});
    coded[block] = encode_block(picks, count, selection.shared_magnitude, size);
  });
  for (Index block = 0; block < std::ssize(blocks); ++block) {
    starts_.push_back(starts_.back() + coded[block].size());
    picked_ += picked[block];
  }
  bytes_ = Buffer(starts_.back());
  for (Index block = 0; block < std::ssize(blocks); ++block) {
    std::memcpy(bytes_.data() + starts_[block], coded[block].data(), coded[block].size());
  }
}

Message::Message(std::span<const Range> blocks, Buffer bytes) : bytes_(std::move(bytes)) {
  for (const Range block : blocks) {
    if (starts_.back() + Sections::values > bytes_.size()) fail_on_damage("it is cut short");
    const Header header = header_at(bytes_.data() + starts_.back());
    if (header.exact + header.signs > block.size()) fail_on_damage("a block has too many values");
    starts_.push_back(starts_.back() + Sections(block.size(), header.exact, header.signs).end);
  }
  if (starts_.back() != bytes_.size()) fail_on_damage("its length is not that of its blocks");
}

void Message::add_to(Index block, float scale, std::span<float> values) const {
  const std::byte* const coded = bytes_.data() + starts_[block];
  const Header header = header_at(coded);
  const Index size = std::ssize(values);
  const auto* const exact = reinterpret_cast<const float*>(coded + Sections::values);
  if (header.exact == size) return kernels::axpby(scale, std::span(exact, size), 1, values);

  const Sections at(size, header.exact, header.signs);
  const PickRoom room;
  const Picks picks = room.picks();
  const auto scatter = [&](Index section, Index count, const float* addends) {
    if (!kernels::decode_offsets(coded + section, size, {picks.offsets, picks.offsets + count})) {
      fail_on_damage("a block's offsets are out of range");
    }
    for (Index i = 0; i < count; ++i) values[picks.offsets[i]] += scale * addends[i];
  };
  scatter(at.exact_offsets, header.exact, exact);
  kernels::decode_signs(coded + at.sign_bits, header.magnitude, {picks.values, header.signs});
  scatter(at.sign_offsets, header.signs, picks.values);
}

}  // namespace shardmesh::detail
