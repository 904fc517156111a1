#include "text/encoder.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/fail.hpp"
#include "shardmesh/text/tokenizer.hpp"

namespace shardmesh::text {
namespace {

constexpr std::size_t block_bytes = 1 << 14;
/// A block is longer only to end a word. This keeps its indices within 32 bits.
constexpr std::size_t word_bytes_limit = 1 << 29;

std::atomic<std::uint64_t> encoders_made = 0;

/// Copies a run that is usually at most `usual` long with no branch to mispredict.
template <std::size_t usual, class T>
T* copy_short(const T* from, std::size_t count, T* to) {
  std::memcpy(to, from, usual * sizeof(T));
  if (count > usual) std::memcpy(to, from, count * sizeof(T));
  return to + count;
}

/// Makes `count` look-ups, each begun well before it is finished, so that their waits overlap.
template <class Begin, class Finish>
void look_up(std::uint32_t count, const Begin& begin, const Finish& finish) {
  constexpr std::uint32_t batch = 128;
  std::array<decltype(begin(0)), batch> probes;
  for (std::uint32_t first = 0; first < count; first += batch) {
    const std::uint32_t size = std::min(batch, count - first);
    for (std::uint32_t index = 0; index < size; ++index) probes[index] = begin(first + index);
    for (std::uint32_t index = 0; index < size; ++index) finish(first + index, probes[index]);
  }
}

}  // namespace

/// The stages for one block of text, and their work space.
class Encoder::Block {
 public:
  explicit Block(std::size_t capacity)
      : chunks_(capacity),
        chunk_ids_(padded_array<TokenId>(capacity)),
        misses_(padded_array<std::uint32_t>(capacity)),
        answers_(padded_array<Answer>(capacity)),
        unseen_(padded_array<std::uint32_t>(capacity)),
        unseen_text_(padded_array<char>(2 * capacity)),
        letters_(padded_array<Letter>(Normalizer::room_for(2 * capacity))),
        piece_ids_(padded_array<TokenId>(Normalizer::room_for(2 * capacity))),
        piece_ends_(padded_array<std::uint32_t>(capacity)),
        ids_(padded_array<TokenId>(Normalizer::room_for(capacity))) {}

  bool append(const Encoder& encoder, std::string_view text, bool mark_lines, RecentChunks& recent,
              std::vector<TokenId>& ids) {
    chunks_.cut(text, encoder.rules().lowercase, mark_lines);
    const auto misses = find_whole_words(encoder.whole_words_);
    const auto unseen = find_recent(misses, recent, encoder.serial_number_);
    if (!unseen.empty() && !match(unseen, encoder)) return false;
    ids.insert(ids.end(), ids_.get(), splice(misses));
    for (const std::uint32_t miss : unseen) {
      recent.add(recent.probe(chunks_[misses[miss]], encoder.serial_number_),
                 {answers_[miss].ids, answers_[miss].size});
    }
    return true;
  }

 private:
  using Numbers = std::span<const std::uint32_t>;
  struct Answer {
    const TokenId* ids;
    std::size_t size;
  };

  /// Returns the chunks that are not whole words: the misses.
  Numbers find_whole_words(const WholeWords& whole_words) {
    std::uint32_t* out = misses_.get();
    TokenId* const ids = chunk_ids_.get();
    look_up(
        chunks_.size(), [&](std::uint32_t chunk) { return whole_words.probe(chunks_[chunk]); },
        [&](std::uint32_t chunk, const WholeWords::Probe& probe) {
          const bool found = probe.found();
          ids[chunk] = probe.id();
          *out = chunk;
          out += static_cast<int>(!found);
        });
    return {misses_.get(), out};
  }

  /// Answers the misses that were seen lately, and returns the others' places among the misses.
  Numbers find_recent(Numbers misses, const RecentChunks& recent, std::uint64_t encoder) {
    std::uint32_t* out = unseen_.get();
    look_up(
        misses.size(),
        [&](std::uint32_t miss) { return recent.probe(chunks_[misses[miss]], encoder); },
        [&](std::uint32_t miss, const RecentChunks::Probe& probe) {
          const bool found = probe.found();
          answers_[miss] = {probe.ids().data(), probe.ids().size()};
          *out = miss;
          out += static_cast<int>(!found);
        });
    return {unseen_.get(), out};
  }

  /// Answers the other misses, as the lines of one text. Returns false if it is not UTF-8.
  bool match(Numbers unseen, const Encoder& encoder) {
    char* out = unseen_text_.get();
    for (const std::uint32_t miss : unseen) {
      const std::string_view chunk = chunks_[misses_[miss]];
      out = copy_short<48>(chunk.data(), chunk.size(), out);
      *out++ = '\n';
    }
    Letter* const end = encoder.normalizer_.normalize({unseen_text_.get(), out}, letters_.get());
    if (end == nullptr) return false;
    piece_ends_[0] = 0;
    encoder.trie_.match({letters_.get(), end}, piece_ids_.get(), &piece_ends_[1]);
    for (std::size_t line = 0; line < unseen.size(); ++line) {
      answers_[unseen[line]] = {&piece_ids_[piece_ends_[line]],
                                piece_ends_[line + 1] - piece_ends_[line]};
    }
    return true;
  }

  /// Writes the ids of all chunks to `ids_`, and returns their end.
  TokenId* splice(Numbers misses) {
    const TokenId* const chunk_ids = chunk_ids_.get();
    const Answer* answer = answers_.get();
    TokenId* out = ids_.get();
    std::uint32_t chunk = 0;
    for (const std::uint32_t miss : misses) {
      out = copy_short<32>(chunk_ids + chunk, miss - chunk, out);
      out = copy_short<RecentChunks::most_ids>(answer->ids, answer->size, out);
      chunk = miss + 1;
      ++answer;
    }
    return std::copy(chunk_ids + chunk, chunk_ids + chunks_.size(), out);
  }

  Chunks chunks_;
  std::unique_ptr<TokenId[]> chunk_ids_;
  std::unique_ptr<std::uint32_t[]> misses_;
  std::unique_ptr<Answer[]> answers_;
  std::unique_ptr<std::uint32_t[]> unseen_;
  std::unique_ptr<char[]> unseen_text_;
  std::unique_ptr<Letter[]> letters_;
  std::unique_ptr<TokenId[]> piece_ids_;
  std::unique_ptr<std::uint32_t[]> piece_ends_;
  std::unique_ptr<TokenId[]> ids_;
};

Encoder::Encoder(const Vocabulary& vocabulary, const WordRules& rules)
    : normalizer_(rules),
      trie_(vocabulary, rules.max_word_length),
      serial_number_(++encoders_made) {
  // Earlier pieces are commoner, and so get the first pick of places.
  std::vector<TokenId> ids = vocabulary.sorted_ids();
  std::sort(ids.begin(), ids.end());
  whole_words_.add("\n", Tokenizer::line_end);
  for (const TokenId id : ids) {
    if (is_whole_word(vocabulary.pieces()[id])) whole_words_.add(vocabulary.pieces()[id], id);
  }
}

bool Encoder::is_whole_word(std::string_view piece) const {
  if (piece.size() > WholeWords::key_bytes) return false;
  std::array<Letter, Normalizer::room_for(WholeWords::key_bytes)> letters;
  const Letter* const end = normalizer_.normalize(piece, letters.data());
  for (const Letter* letter = letters.data(); letter < end; ++letter) {
    if (*letter != make_letter(take_character(piece), letter == letters.data())) return false;
  }
  return piece.empty() && end - letters.data() <= rules().max_word_length;
}

bool Encoder::append(std::string_view text, bool mark_lines, std::vector<TokenId>& ids) const {
  thread_local RecentChunks recent;
  thread_local Block usual_block(2 * block_bytes);
  while (!text.empty()) {
    std::size_t size = std::min(text.size(), block_bytes);
    while (size < text.size() && !starts_with_separator(text.substr(size), rules())) {
      if (++size > word_bytes_limit) fail("encode: a word is over {} bytes long", word_bytes_limit);
    }
    const auto long_block = size > 2 * block_bytes ? std::make_unique<Block>(size) : nullptr;
    Block& block = long_block ? *long_block : usual_block;
    if (!block.append(*this, text.substr(0, size), mark_lines, recent, ids)) return false;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace shardmesh::text
