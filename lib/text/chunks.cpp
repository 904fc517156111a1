#include "text/chunks.hpp"

#include <array>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace shardmesh::text {
namespace {

// Vectors of the size that every CPU has, so that nothing is chosen at run time.
using Bytes = std::uint8_t __attribute__((vector_size(16)));
using Offsets = std::uint32_t __attribute__((vector_size(16)));

Bytes within(Bytes bytes, std::uint8_t low, std::uint8_t high) {
  return std::bit_cast<Bytes>(bytes - low <= static_cast<std::uint8_t>(high - low));
}

/// One bit for each byte of a comparison's result.
std::uint64_t bits_of(Bytes mask) {
#ifdef __SSE2__
  return _mm_movemask_epi8(std::bit_cast<__m128i>(mask));
#else
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2> >(mask & 1);
  constexpr std::uint64_t gather = 0x0102040810204080;
  return halves[0] * gather >> 56 | halves[1] * gather >> 56 << 8;
#endif
}

/// For each byte, how many bits it has set, and which.
struct SetBits {
  alignas(32) std::uint32_t places[256][8]{};
  std::uint8_t counts[256]{};
};

constexpr SetBits set_bits = [] {
  SetBits table;
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table.places[byte][table.counts[byte]++] = bit;
    }
  }
  return table;
}();

/// Writes `first` plus the place of each set bit, and returns the end.
std::uint32_t* list_bits(std::uint64_t bits, std::uint32_t first, std::uint32_t* out) {
  Offsets base = Offsets{} + first;
  for (int step = 0; step < 8; ++step, bits >>= 8, base += 8) {
    for (const int half : {0, 4}) {
      const Offsets places = load<Offsets>(&set_bits.places[bits & 0xFF][half]) + base;
      std::memcpy(out + half, &places, sizeof places);
    }
    out += set_bits.counts[bits & 0xFF];
  }
  return out;
}

}  // namespace

Chunks::Chunks(std::size_t capacity)
    : text_(padded_array<char>(capacity)),
      begins_(padded_array<std::uint32_t>(capacity)),
      ends_(padded_array<std::uint32_t>(capacity)) {}

void Chunks::cut(std::string_view block, bool lowercase, bool line_feeds) {
  char* const text = text_.get();
  std::uint32_t *begins = begins_.get(), *ends = ends_.get();
  std::memcpy(text, block.data(), block.size());
  std::memset(text + block.size(), ' ', 64);
  const std::uint8_t case_bit = lowercase ? 0x20 : 0;
  const std::uint8_t line_mask = line_feeds ? 0xFF : 0;
  std::uint64_t after_letter = 0, after_single = 0;
  for (std::uint32_t first = 0; first <= block.size(); first += 64) {
    std::uint64_t separators = 0, singles = 0;
    for (int shift = 0; shift < 64; shift += 16) {
      const auto bytes = load<Bytes>(text + first + shift);
      const Bytes folded = bytes | (within(bytes, 'A', 'Z') & case_bit);
      std::memcpy(text + first + shift, &folded, sizeof folded);
      const Bytes punctuation =
          within(bytes, '!', '~') & ~(within(bytes | 0x20, 'a', 'z') | within(bytes, '0', '9'));
      const auto line_ends = std::bit_cast<Bytes>(bytes == '\n');
      const auto blanks = std::bit_cast<Bytes>((bytes == ' ') | (bytes == '\t') | (bytes == '\r'));
      separators |= bits_of(punctuation | line_ends | blanks) << shift;
      singles |= bits_of(punctuation | (line_ends & line_mask)) << shift;
    }
    const std::uint64_t letters = ~separators;
    const std::uint64_t follow_letters = letters << 1 | after_letter;
    begins = list_bits(singles | (letters & ~follow_letters), first, begins);
    ends = list_bits(singles << 1 | after_single | (separators & follow_letters), first, ends);
    after_letter = letters >> 63;
    after_single = singles >> 63;
  }
  size_ = begins - begins_.get();
}

}  // namespace shardmesh::text
