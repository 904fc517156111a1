#include "text/encoder.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>

#include "core/fail.hpp"
#include "shardmesh/text/tokenizer.hpp"

namespace shardmesh::text {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t block_bytes = 1 << 14;
/// A block is longer only to end a word. This keeps its indices within 32 bits.
constexpr std::size_t word_bytes_limit = 1 << 30;
constexpr std::size_t key_bytes = 12;
/// How far reads and writes of a fixed size may run past the end of an array's contents.
constexpr std::size_t slack = 128;

template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Copies a run that is usually at most `usual` long with no branch to mispredict.
template <std::size_t usual, class T>
T* copy_short(const T* from, std::size_t count, T* to) {
  std::memcpy(to, from, usual * sizeof(T));
  if (count > usual) std::memcpy(to, from, count * sizeof(T));
  return to + count;
}

/// What keeps the first bytes of a key. A chunk too long for one keeps none, and matches no entry.
constexpr auto key_masks = [] {
  std::array<std::array<std::uint8_t, 16>, key_bytes + 2> masks{};
  for (std::size_t length = 0; length <= key_bytes; ++length) {
    std::fill_n(masks[length].begin(), length, 0xFF);
  }
  return masks;
}();

/// The vector that every CPU has, so that nothing is chosen at run time.
using Bytes = std::uint8_t __attribute__((vector_size(16)));

Bytes within(Bytes bytes, std::uint8_t low, std::uint8_t high) {
  return std::bit_cast<Bytes>(bytes - low <= static_cast<std::uint8_t>(high - low));
}

/// One bit for each byte of a comparison's result.
std::uint64_t bits_of(Bytes mask) {
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(mask & 1);
  constexpr std::uint64_t gather = 0x0102040810204080;
  return halves[0] * gather >> 56 | halves[1] * gather >> 56 << 8;
}

template <class T>
using Array = std::unique_ptr<T[]>;

template <class T>
void allocate(Array<T>& array, std::size_t count) {
  array = std::make_unique_for_overwrite<T[]>(count + slack);
}

}  // namespace

/// The work space for one block of text.
struct Encoder::Block {
  explicit Block(std::size_t capacity) {
    allocate(text, capacity);
    allocate(starts, capacity / 64);
    allocate(stops, capacity / 64);
    allocate(offsets, capacity);
    allocate(chunk_ids, capacity);
    allocate(missed, capacity);
    allocate(missed_text, 2 * capacity);
    allocate(letters, Normalizer::room_for(2 * capacity));
    allocate(piece_ids, Normalizer::room_for(2 * capacity));
    allocate(piece_ends, capacity);
    allocate(ids, Normalizer::room_for(capacity));
  }

  /// Copies `source`, with ASCII in lower case if asked, and finds where its chunks lie.
  void scan(std::string_view source, bool lowercase, bool mark_lines) {
    size = source.size();
    std::memcpy(text.get(), source.data(), size);
    std::memset(&text[size], ' ', slack);
    const std::uint8_t case_bit = lowercase ? 0x20 : 0;
    const std::uint8_t line_mask = mark_lines ? 0xFF : 0;
    std::uint64_t after_letter = 0, after_single = 0;
    for (std::size_t group = 0; group <= size / 64; ++group) {
      std::uint64_t separators = 0, singles = 0;
      for (int shift = 0; shift < 64; shift += 16) {
        char* const place = &text[64 * group + shift];
        const auto bytes = load<Bytes>(place);
        const Bytes folded = bytes | (within(bytes, 'A', 'Z') & case_bit);
        std::memcpy(place, &folded, sizeof folded);
        const Bytes punctuation =
            within(bytes, '!', '~') & ~(within(bytes | 0x20, 'a', 'z') | within(bytes, '0', '9'));
        const auto line_feeds = std::bit_cast<Bytes>(bytes == '\n');
        const auto blanks =
            std::bit_cast<Bytes>((bytes == ' ') | (bytes == '\t') | (bytes == '\r'));
        separators |= bits_of(punctuation | line_feeds | blanks) << shift;
        singles |= bits_of(punctuation | (line_feeds & line_mask)) << shift;
      }
      starts[group] = singles | (~separators & ~(~separators << 1 | after_letter));
      stops[group] = separators | singles << 1 | after_single;
      after_letter = ~separators >> 63;
      after_single = singles >> 63;
    }
    stops[size / 64 + 1] = ~0ULL;
  }

  /// The length of the chunk at `offset`, or `most` if that is less. `most` is at most 56.
  std::uint32_t length_at(std::uint32_t offset, int most) const {
    const auto bits = load<std::uint64_t>(reinterpret_cast<const char*>(stops.get()) + offset / 8);
    return std::countr_zero(bits >> offset % 8 >> 1 | 1ULL << (most - 1)) + 1;
  }

  /// The ids of all chunks, in order.
  std::span<const TokenId> splice() {
    TokenId* out = ids.get();
    std::uint32_t chunk = 0, piece = 0;
    for (std::uint32_t miss = 0; miss < miss_count; ++miss) {
      out = copy_short<32>(&chunk_ids[chunk], missed[miss] - chunk, out);
      out = copy_short<16>(&piece_ids[piece], piece_ends[miss] - piece, out);
      chunk = missed[miss] + 1;
      piece = piece_ends[miss];
    }
    return {ids.get(), std::copy(&chunk_ids[chunk], &chunk_ids[chunk_count], out)};
  }

  Array<char> text;
  std::size_t size = 0;
  /// A bit for each byte: a chunk starts here; no chunk goes on through here.
  Array<std::uint64_t> starts, stops;

  /// For each chunk, its place in `text` and its id in the table.
  Array<std::uint32_t> offsets;
  Array<TokenId> chunk_ids;
  std::uint32_t chunk_count = 0;

  /// The chunks that the table lacks: their numbers, their text at one a line, and their pieces.
  Array<std::uint32_t> missed;
  std::uint32_t miss_count = 0;
  Array<char> missed_text;
  Array<Letter> letters;
  Array<TokenId> piece_ids;
  Array<std::uint32_t> piece_ends;

  Array<TokenId> ids;
};

Encoder::Encoder(const Vocabulary& vocabulary, const WordRules& rules)
    : normalizer_(rules),
      trie_(vocabulary, rules.max_word_length),
      whole_words_(
          std::bit_ceil<std::size_t>(std::clamp<Index>(4 * vocabulary.size(), 2, 1 << 18))),
      hash_shift_(std::countl_zero<std::uint64_t>(whole_words_.size() - 1)) {
  std::vector<TokenId> ids = vocabulary.sorted_ids();
  std::sort(ids.begin(), ids.end());
  add_whole_word("\n", Tokenizer::line_end);
  for (const TokenId id : ids) add_whole_word(vocabulary.pieces()[id], id);
}

std::size_t Encoder::place_of(const Entry& entry) const {
  return (entry.head + entry.tail * 0x2545F4914F6CDD1DULL) * 0x9E3779B97F4A7C15 >> hash_shift_;
}

// Adds a piece if it is one word that normalises to itself.
void Encoder::add_whole_word(std::string_view word, TokenId id) {
  if (word.size() > key_bytes) return;
  std::array<Letter, 2 * key_bytes + 2> letters;
  const Letter* const end = normalizer_.normalize(word, letters.data());
  if (end - letters.data() > rules().max_word_length) return;
  std::string_view rest = word;
  for (const Letter* letter = letters.data(); letter < end; ++letter) {
    if (*letter != make_letter(take_character(rest), letter == letters.data())) return;
  }
  if (!rest.empty()) return;
  std::array<char, key_bytes> key{};
  std::copy(word.begin(), word.end(), key.begin());
  const Entry entry{load<std::uint64_t>(&key[0]), load<std::uint32_t>(&key[8]), id};
  Entry& place = whole_words_[place_of(entry)];
  if (place.head == Entry{}.head) place = entry;
}

void Encoder::look_up_chunks(Block& block) const {
  std::uint32_t* __restrict const offsets = block.offsets.get();
  std::uint32_t* __restrict const missed = block.missed.get();
  TokenId* __restrict const chunk_ids = block.chunk_ids.get();
  std::uint32_t chunks = 0, misses = 0;
  for (std::uint32_t group = 0; group <= block.size / 64; ++group) {
    for (std::uint64_t starts = block.starts[group]; starts != 0; starts &= starts - 1) {
      offsets[chunks++] = 64 * group + std::countr_zero(starts);
    }
  }
  offsets[chunks] = block.size;
  for (std::uint32_t chunk = 0; chunk < chunks; ++chunk) {
    const char* const bytes = &block.text[offsets[chunk]];
    const auto& mask = key_masks[block.length_at(offsets[chunk], key_bytes + 1)];
    const Entry key{load<std::uint64_t>(bytes) & load<std::uint64_t>(&mask[0]),
                    load<std::uint32_t>(bytes + 8) & load<std::uint32_t>(&mask[8])};
    const Entry& entry = whole_words_[place_of(key)];
    chunk_ids[chunk] = entry.id;
    missed[misses] = chunk;
    misses += static_cast<std::uint32_t>(((entry.head ^ key.head) | (entry.tail ^ key.tail)) != 0);
  }
  block.chunk_count = chunks;
  block.miss_count = misses;
}

bool Encoder::match_missed_chunks(Block& block) const {
  constexpr int usual_length = 48;
  char* out = block.missed_text.get();
  for (const std::uint32_t chunk : std::span(block.missed.get(), block.miss_count)) {
    const std::uint32_t offset = block.offsets[chunk];
    std::size_t length = block.length_at(offset, usual_length + 1);
    if (length > usual_length) {
      const std::string_view spaced(&block.text[offset], block.offsets[chunk + 1] - offset);
      length = spaced.find_last_not_of(ascii_spaces) + 1;
    }
    out = copy_short<usual_length>(&block.text[offset], length, out);
    *out++ = '\n';
  }
  Letter* const end = normalizer_.normalize({block.missed_text.get(), out}, block.letters.get());
  if (end == nullptr) return false;
  trie_.match({block.letters.get(), end}, block.piece_ids.get(), block.piece_ends.get());
  return true;
}

bool Encoder::append(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const {
  const auto append_block = [&](Block& block, std::string_view source) {
    block.scan(source, rules().lowercase, mark_lines);
    look_up_chunks(block);
    if (block.miss_count > 0 && !match_missed_chunks(block)) return false;
    const std::span<const TokenId> found = block.splice();
    ids.insert(ids.end(), found.begin(), found.end());
    return true;
  };
  thread_local Block usual_block(2 * block_bytes);
  while (!text.empty()) {
    std::size_t size = std::min(text.size(), block_bytes);
    while (size < text.size() && !starts_with_separator(text.substr(size), rules())) {
      if (++size > word_bytes_limit) fail("encode: a word is over {} bytes long", word_bytes_limit);
    }
    const std::unique_ptr<Block> long_block =
        size > 2 * block_bytes ? std::make_unique<Block>(size) : nullptr;
    if (!append_block(long_block ? *long_block : usual_block, text.substr(0, size))) return false;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace shardmesh::text
