#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/text/vocabulary.hpp"
#include "text/chunks.hpp"

// Two hash tables from a chunk's bytes to its ids. Each has one entry a place and may lack any
// chunk, so a look-up is one probe without a branch. Each fills one huge page.
namespace shardmesh::text {

/// A chunk as `count` words, with zeros past its end. It is all zeros if it has over `most` bytes.
template <std::size_t count, std::size_t most>
std::array<std::uint64_t, count> key_of(std::string_view chunk) {
  alignas(64) static constexpr auto masks = [] {
    std::array<std::array<std::uint8_t, 8 * count>, most + 2> table{};
    for (std::size_t size = 0; size <= most; ++size) std::fill_n(table[size].begin(), size, 0xFF);
    return table;
  }();
  const auto& mask = masks[std::min(chunk.size(), most + 1)];
  std::array<std::uint64_t, count> words;
  for (std::size_t index = 0; index < count; ++index) {
    words[index] =
        load<std::uint64_t>(chunk.data() + 8 * index) & load<std::uint64_t>(&mask[8 * index]);
  }
  return words;
}

/// A power of two of default entries, found by the high bits of a hash.
template <class Entry>
class Places {
 public:
  Places() { std::uninitialized_fill_n(memory_.as<Entry>().data(), count, Entry{}); }

  /// Starts to bring the entry into the CPU's cache.
  Entry* fetch(std::uint64_t hash) const {
    Entry* entry = &memory_.as<Entry>()[hash * 0x9E3779B97F4A7C15 >> std::countl_zero(count - 1)];
    __builtin_prefetch(entry);
    return entry;
  }

 private:
  static constexpr std::uint64_t count = (2 << 20) / sizeof(Entry);
  Buffer memory_{count * sizeof(Entry)};
};

/// The short chunks that are one piece.
class WholeWords {
  /// An empty entry holds a space, as no chunk does.
  struct Entry {
    std::uint64_t head = ' ';
    std::uint32_t tail = 0;
    TokenId id = 0;
  };

 public:
  static constexpr std::uint32_t key_bytes = 12;

  /// A look-up that has begun.
  struct Probe {
    std::uint64_t head;
    std::uint64_t tail;
    Entry* entry;

    bool found() const { return ((entry->head ^ head) | (entry->tail ^ tail)) == 0; }
    TokenId id() const { return entry->id; }
  };

  Probe probe(std::string_view chunk) const {
    const auto [head, tail] = key_of<2, key_bytes>(chunk);
    return {head, tail, places_.fetch(head + tail * 0x2545F491)};
  }

  /// Does nothing if an earlier word has its place.
  void add(std::string_view word, TokenId id) {
    std::array<char, 16> bytes{};
    std::copy(word.begin(), word.end(), bytes.begin());
    const auto [head, tail, entry] = probe({bytes.data(), word.size()});
    if (entry->head == Entry{}.head) *entry = {head, static_cast<std::uint32_t>(tail), id};
  }

 private:
  Places<Entry> places_;
};

/// The chunks that one thread has lately matched. An entry names the encoder that made it, so
/// several can share the table.
class RecentChunks {
 public:
  static constexpr std::uint32_t key_bytes = 24;
  static constexpr std::uint32_t most_ids = 8;

 private:
  struct Entry {
    std::array<std::uint64_t, key_bytes / 8> words{};
    /// From high to low: the encoder, a byte for the chunk's length and one for its number of ids.
    std::uint64_t label = 0;
    std::array<TokenId, most_ids> ids{};
  };

 public:
  /// A look-up that has begun.
  struct Probe {
    std::array<std::uint64_t, key_bytes / 8> words;
    std::uint64_t label;
    Entry* entry;

    bool found() const {
      return ((entry->words[0] ^ words[0]) | (entry->words[1] ^ words[1]) |
              (entry->words[2] ^ words[2]) | (entry->label ^ label) >> 8) == 0;
    }
    /// They last until the next `add`.
    std::span<const TokenId> ids() const { return {entry->ids.data(), entry->label & 0xFF}; }
  };

  /// `encoder` is above 0.
  Probe probe(std::string_view chunk, std::uint64_t encoder) const {
    const auto words = key_of<key_bytes / 8, key_bytes>(chunk);
    const std::uint64_t length = std::min<std::size_t>(chunk.size(), key_bytes + 1);
    const std::uint64_t hash = words[0] + std::rotl(words[1] * 0x2545F4914F6CDD1D, 29) +
                               std::rotl(words[2] * 0x94D049BB133111EB, 41);
    return {words, encoder << 16 | length << 8, places_.fetch(hash)};
  }

  /// Keeps a chunk if it fits. `most_ids` ids can be read from the start of `ids`.
  void add(const Probe& probe, std::span<const TokenId> ids) {
    const std::size_t length = probe.label >> 8 & 0xFF;
    const bool fits = std::max(length, ids.size() * (key_bytes / most_ids)) <= key_bytes;
    Entry& entry = *std::array{&discarded_, probe.entry}[static_cast<int>(fits)];
    entry.words = probe.words;
    entry.label = probe.label | ids.size();
    std::memcpy(entry.ids.data(), ids.data(), sizeof entry.ids);
  }

 private:
  Places<Entry> places_;
  Entry discarded_;
};

}  // namespace shardmesh::text
