#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/text/training.hpp"
#include "text/normalizer.hpp"

namespace shardmesh {

using text::Letter;

/// An open-addressed hash table of words, whose letters lie in one array.
struct WordCounts::Table {
  struct Slot {
    std::size_t begin = 0;
    std::uint32_t size = 0;
    std::uint32_t hash = 0;
    Index count = 0;
  };

  explicit Table(const WordRules& rules) : normalizer(rules) {}

  std::span<const Letter> word_of(const Slot& slot) const {
    return std::span(letters).subspan(slot.begin, slot.size);
  }

  /// The slot that holds a word, or the empty one where it belongs.
  Slot& slot_for(std::span<const Letter> word, std::uint32_t hash) {
    for (std::size_t place = hash;; ++place) {
      Slot& slot = slots[place & (slots.size() - 1)];
      if (slot.size == 0) return slot;
      if (slot.hash == hash && slot.size == word.size() &&
          std::equal(word.begin(), word.end(), &letters[slot.begin])) {
        return slot;
      }
    }
  }

  void add(std::span<const Letter> word, Index count) {
    std::uint64_t sum = 0;
    for (const Letter letter : word) sum = (sum + letter) * 0x9E3779B97F4A7C15;
    const auto hash = static_cast<std::uint32_t>(mix_bits(sum));
    Slot& slot = slot_for(word, hash);
    slot.count += count;
    if (slot.size > 0) return;
    slot = {letters.size(), static_cast<std::uint32_t>(word.size()), hash, count};
    letters.insert(letters.end(), word.begin(), word.end());
    if (2 * ++words <= slots.size()) return;
    for (const Slot& old : std::exchange(slots, std::vector<Slot>(2 * slots.size()))) {
      if (old.size > 0) slot_for(word_of(old), old.hash) = old;
    }
  }

  text::Normalizer normalizer;
  std::vector<Letter> normalized;
  std::vector<Letter> letters;
  std::vector<Slot> slots = std::vector<Slot>(1024);
  std::size_t words = 0;
};

WordCounts::WordCounts(WordRules rules) : table_(std::make_unique<Table>(rules)) {}
WordCounts::WordCounts(WordCounts&&) noexcept = default;
WordCounts& WordCounts::operator=(WordCounts&&) noexcept = default;
WordCounts::~WordCounts() = default;

void WordCounts::add_text(std::string_view text) {
  std::vector<Letter>& normalized = table_->normalized;
  normalized.resize(std::max(normalized.size(), text::Normalizer::room_for(text.size())));
  Letter* const end = table_->normalizer.normalize(text, normalized.data());
  if (end == nullptr) text::fail_on_encoding("add_text", text);
  *end = text::line_feed;
  const int max_length = table_->normalizer.rules().max_word_length;
  for (const Letter *word = normalized.data(), *next = word; word < end; word = next) {
    for (++next; !text::is_initial(*next);) ++next;
    if (*word != text::line_feed && next - word <= max_length) table_->add({word, next}, 1);
  }
}

// Each word is packed as its slot and its letters. They go in the order in which they were first
// seen: in the order of their hashes they would pile up in a smaller table.
std::string WordCounts::pack() const {
  std::vector<Table::Slot> used;
  std::copy_if(table_->slots.begin(), table_->slots.end(), std::back_inserter(used),
               [](const Table::Slot& slot) { return slot.size > 0; });
  std::sort(used.begin(), used.end(),
            [](const Table::Slot& a, const Table::Slot& b) { return a.begin < b.begin; });
  std::string packed;
  for (const Table::Slot& slot : used) {
    const std::span<const Letter> word = table_->word_of(slot);
    packed.append(reinterpret_cast<const char*>(&slot), sizeof slot);
    packed.append(reinterpret_cast<const char*>(word.data()), word.size_bytes());
  }
  return packed;
}

void WordCounts::add_packed(std::string_view packed) {
  const auto take = [&](std::size_t bytes) {
    if (bytes == 0 || bytes > packed.size()) fail("add_packed: these are not packed word counts");
    return std::exchange(packed, packed.substr(bytes)).data();
  };
  std::vector<Letter> word;
  while (!packed.empty()) {
    Table::Slot slot;
    std::memcpy(&slot, take(sizeof slot), sizeof slot);
    const char* const letters = take(slot.size * sizeof(Letter));
    word.resize(slot.size);
    std::memcpy(word.data(), letters, slot.size * sizeof(Letter));
    table_->add(word, slot.count);
  }
}

std::vector<std::pair<std::string, Index>> WordCounts::sorted() const {
  std::vector<std::pair<std::string, Index>> words;
  words.reserve(table_->words);
  for (const Table::Slot& slot : table_->slots) {
    if (slot.size == 0) continue;
    std::string& word = words.emplace_back("", slot.count).first;
    for (const Letter letter : table_->word_of(slot)) {
      text::append_character(text::character_of(letter), word);
    }
  }
  std::sort(words.begin(), words.end());
  return words;
}

}  // namespace shardmesh
