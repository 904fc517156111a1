#include "shardmesh/kernels/sparse_coding.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "shardmesh/core/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sparse_coding.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

using std::uint32_t, std::uint8_t;

/// Writes bits `shift` to `shift + 7` of each offset.
void store_byte_plane(std::span<const uint32_t> offsets, int shift, std::byte* plane) {
  for_each_vector<uint32_t>(std::ssize(offsets), [=](auto d, Index i) HWY_ATTR {
    const hn::Rebind<uint8_t, decltype(d)> bytes;
    hn::StoreU(hn::TruncateTo(bytes, hn::ShiftRightSame(load(d, offsets.data() + i), shift)), bytes,
               reinterpret_cast<uint8_t*>(plane) + i);
  });
}

/// Puts each offset together from a low byte and a high part; false if one is not below `size`. The
/// high part is a byte of `high`, or without that the offset's present value less its position.
bool join_planes(const std::byte* low, const std::byte* high, Index size,
                 std::span<uint32_t> offsets) {
  bool in_range = true;
  for_each_vector<uint32_t>(std::ssize(offsets), [&](auto d, Index i) HWY_ATTR {
    const auto widen = [&](const std::byte* plane) HWY_ATTR {
      const hn::Rebind<uint8_t, decltype(d)> bytes;
      return hn::PromoteTo(d, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(plane) + i));
    };
    const auto upper = high != nullptr ? widen(high)
                                       : hn::Sub(load(d, offsets.data() + i),
                                                 hn::Iota(d, static_cast<uint32_t>(i)));
    const auto whole = hn::Or(hn::ShiftLeft<8>(upper), widen(low));
    store(whole, d, offsets.data() + i);
    in_range &= hn::AllTrue(d, hn::Lt(whole, hn::Set(d, static_cast<uint32_t>(size))));
  });
  return in_range;
}

// Eight lanes at most, so that no vector's signs straddle two bytes.
using SignLanes = hn::CappedTag<uint32_t, 8>;

void encode_sign_bits(std::span<const float> values, std::byte* coded) {
  const hn::RebindToSigned<SignLanes> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  std::fill_n(coded, ceil_div(std::ssize(values), 8), std::byte{});
  Index i = 0;
  for (; i + lanes <= std::ssize(values); i += lanes) {
    const auto words = hn::BitCast(d, hn::LoadU(hn::Rebind<float, SignLanes>(), values.data() + i));
    uint8_t bits[8];
    hn::StoreMaskBits(d, hn::Lt(words, hn::Zero(d)), bits);
    coded[i / 8] |= std::byte{bits[0]} << i % 8;
  }
  for (; i < std::ssize(values); ++i) {
    coded[i / 8] |= static_cast<std::byte>(std::bit_cast<uint32_t>(values[i]) >> 31 << i % 8);
  }
}

void decode_sign_bits(const std::byte* coded, float magnitude, std::span<float> values) {
  const SignLanes du;
  const hn::Rebind<float, SignLanes> d;
  const auto lane_bits = hn::Shl(hn::Set(du, 1), hn::Iota(du, 0));
  for (Index i = 0; i < std::ssize(values); i += static_cast<Index>(hn::Lanes(d))) {
    const auto bits = hn::Set(du, static_cast<uint32_t>(coded[i / 8]) >> i % 8);
    hn::StoreU(hn::IfThenElse(hn::RebindMask(d, hn::TestBit(bits, lane_bits)),
                              hn::Set(d, -magnitude), hn::Set(d, magnitude)),
               d, values.data() + i);
  }
}

Index split_picks(Picks picks, Index count, float magnitude, Picks matching, Picks others) {
  Index matched = 0;
  for_each_vector<float>(count, [&](auto d, Index i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto values = load(d, picks.values + i);
    const auto offsets = load(du, picks.offsets + i);
    const auto append = [&](auto mask, Picks to, Index at) HWY_ATTR {
      store(hn::Compress(values, mask), d, to.values + at);
      store(hn::Compress(offsets, hn::RebindMask(du, mask)), du, to.offsets + at);
    };
    const auto match = hn::Eq(hn::Abs(values), hn::Set(d, magnitude));
    append(match, matching, matched);
    append(hn::Not(match), others, i - matched);
    matched += static_cast<Index>(hn::CountTrue(d, match));
  });
  return matched;
}

/// Writes the places of the set bits. False unless there are just as many as `places` holds.
bool find_set_bits(const std::byte* coded, Index bytes, std::span<uint32_t> places) {
  static_assert(std::endian::native == std::endian::little);
  Index found = 0;
  for (Index at = 0; at < bytes; at += 8) {
    std::uint64_t word = 0;
    if (at + 8 <= bytes) {
      std::memcpy(&word, coded + at, 8);
    } else {
      std::memcpy(&word, coded + at, bytes - at);
    }
    if (found + static_cast<Index>(hwy::PopCount(word)) > std::ssize(places)) return false;
    for (; word != 0; word &= word - 1) {
      places[found++] = static_cast<uint32_t>(8 * at + hwy::Num0BitsBelowLS1Bit_Nonzero64(word));
    }
  }
  return found == std::ssize(places);
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(store_byte_plane);
HWY_EXPORT(join_planes);
HWY_EXPORT(encode_sign_bits);
HWY_EXPORT(decode_sign_bits);
HWY_EXPORT(split_picks);
HWY_EXPORT(find_set_bits);

Index plain_bytes(Index count) { return 2 * count; }
Index bitmap_bytes(Index size) { return ceil_div(size, 8); }
Index elias_fano_bytes(Index count, Index size) { return count + bitmap_bytes(count + size / 256); }

/// Sets bit `place(i)` for each `i` below `count`, in ascending order, and clears the others.
template <class Place>
void set_bits(std::byte* coded, Index bytes, Index count, const Place& place) {
  std::fill_n(coded, bytes, std::byte{});
  // The current byte stays in a register, so that no store waits for the one before.
  std::uint32_t byte = 0, bits = 0;
  for (Index i = 0; i < count; ++i) {
    const std::uint32_t bit = place(i);
    bits = (bits & -static_cast<std::uint32_t>(bit / 8 == byte)) | 1U << bit % 8;
    byte = bit / 8;
    coded[byte] = static_cast<std::byte>(bits);
  }
}

}  // namespace

Index offset_bytes(Index count, Index size) {
  return std::min({plain_bytes(count), bitmap_bytes(size), elias_fano_bytes(count, size)});
}

void encode_offsets(std::span<const std::uint32_t> offsets, Index size, std::byte* coded) {
  const Index count = std::ssize(offsets), bytes = offset_bytes(count, size);
  if (bytes == bitmap_bytes(size)) {
    return set_bits(coded, bytes, count, [=](Index i) { return offsets[i]; });
  }
  HWY_DYNAMIC_DISPATCH(store_byte_plane)(offsets, 0, coded);
  if (bytes == plain_bytes(count)) {
    return HWY_DYNAMIC_DISPATCH(store_byte_plane)(offsets, 8, coded + count);
  }
  set_bits(coded + count, bytes - count, count,
           [=](Index i) { return (offsets[i] >> 8) + static_cast<std::uint32_t>(i); });
}

bool decode_offsets(const std::byte* coded, Index size, std::span<std::uint32_t> offsets) {
  const Index count = std::ssize(offsets), bytes = offset_bytes(count, size);
  if (count == 0) return true;
  if (bytes == bitmap_bytes(size)) {
    return HWY_DYNAMIC_DISPATCH(find_set_bits)(coded, bytes, offsets) && offsets.back() < size;
  }
  if (bytes == plain_bytes(count)) {
    return HWY_DYNAMIC_DISPATCH(join_planes)(coded, coded + count, size, offsets);
  }
  return HWY_DYNAMIC_DISPATCH(find_set_bits)(coded + count, bytes - count, offsets) &&
         HWY_DYNAMIC_DISPATCH(join_planes)(coded, nullptr, size, offsets);
}

void encode_signs(std::span<const float> values, std::byte* coded) {
  HWY_DYNAMIC_DISPATCH(encode_sign_bits)(values, coded);
}

void decode_signs(const std::byte* coded, float magnitude, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(decode_sign_bits)(coded, magnitude, values);
}

Index split_by_magnitude(Picks picks, Index count, float magnitude, Picks matching, Picks others) {
  return HWY_DYNAMIC_DISPATCH(split_picks)(picks, count, magnitude, matching, others);
}

}  // namespace shardmesh::kernels
#endif
