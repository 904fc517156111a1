#include "shardmesh/text/training.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "core/fail.hpp"
#include "text/merge_queue.hpp"
#include "text/normalizer.hpp"

namespace shardmesh {
namespace {

using text::Letter;
using PairId = text::MergeQueue::PairId;
using CountedWords = std::vector<std::pair<std::string, Index>>;

template <class Visit>
void for_each_letter(std::string_view word, const Visit& visit) {
  for (bool initial = true; !word.empty(); initial = false) {
    visit(text::make_letter(text::take_character(word), initial));
  }
}

/// The distinct words of a corpus as sequences of pieces, which merges shorten.
class Corpus {
 public:
  explicit Corpus(const CountedWords& words) {
    for (const std::string_view token : Vocabulary::special_tokens) {
      add_piece(std::string(token), 0);
    }
    const std::vector<TokenId> ids = add_alphabet(words);
    for (const auto& [word, count] : words) {
      if (std::size_t{1} + words_.size() > std::numeric_limits<std::uint32_t>::max()) {
        fail("train_vocabulary: the corpus has more than {} distinct words", words_.size());
      }
      const std::size_t begin = tokens_.size();
      for_each_letter(word, [&](Letter letter) { tokens_.push_back(ids[letter]); });
      words_.push_back({begin, tokens_.size() - begin, count});
    }
    for (std::uint32_t word = 0; word < words_.size(); ++word) {
      for_each_pair(word, [&](TokenId left, TokenId right) { add_occurrence(word, left, right); });
    }
  }

  Index size() const { return std::ssize(pieces_); }
  std::vector<std::string> take_pieces() { return std::move(pieces_); }

  /// Makes the best merge, unless it gains `min_gain` or less. Returns whether it did.
  bool merge_best(double min_gain) {
    const auto choice = queue_.best();
    if (!choice || choice->gain <= min_gain) return false;
    const TokenId left = queue_.left(choice->pair), right = queue_.right(choice->pair);
    const Index count = queue_.count(choice->pair);
    const TokenId merged =
        add_piece(pieces_[left] + pieces_[right].substr(Vocabulary::continuation.size()), count);
    queue_.reduce_piece(left, count);
    queue_.reduce_piece(right, count);
    for (const std::uint32_t word : std::exchange(words_with_pair_[choice->pair], {})) {
      merge_in_word(word, left, right, merged);
    }
    return true;
  }

 private:
  struct Word {
    std::size_t begin, size;
    Index count;
  };

  TokenId add_piece(std::string piece, Index count) {
    pieces_.push_back(std::move(piece));
    return queue_.add_piece(count);
  }

  /// Adds each character, and then with "##" those seen inside a word. Returns each letter's id.
  std::vector<TokenId> add_alphabet(const CountedWords& words) {
    std::vector<Index> counts;
    for (const auto& counted : words) {
      for_each_letter(counted.first, [&](Letter letter) {
        if (letter >= counts.size()) counts.resize((letter | 1) + 1);
        counts[letter] += counted.second;
      });
    }
    std::vector<TokenId> ids(counts.size());
    for (const bool initial : {true, false}) {
      for (char32_t character = 0; character < counts.size() / 2; ++character) {
        const Letter letter = text::make_letter(character, initial);
        if (counts[letter] == 0 && counts[text::make_letter(character, false)] == 0) continue;
        std::string piece(initial ? "" : Vocabulary::continuation);
        text::append_character(character, piece);
        ids[letter] = add_piece(std::move(piece), counts[letter]);
      }
    }
    return ids;
  }

  std::span<TokenId> tokens_of(std::uint32_t word) {
    return std::span(tokens_).subspan(words_[word].begin, words_[word].size);
  }

  /// Visits the adjacent pairs that merges could take: "a a a" has one, "a a a a" two.
  template <class Visit>
  void for_each_pair(std::uint32_t word, const Visit& visit) {
    const std::span<const TokenId> tokens = tokens_of(word);
    bool after_double = false;
    for (std::size_t index = 1; index < tokens.size(); ++index) {
      const bool is_double = tokens[index - 1] == tokens[index];
      if (!is_double || !after_double) visit(tokens[index - 1], tokens[index]);
      after_double = is_double && !after_double;
    }
  }

  PairId pair_of(TokenId left, TokenId right) {
    const auto [place, is_new] =
        pair_ids_.try_emplace(Index{left} * Vocabulary::size_limit + right);
    if (is_new) {
      place->second = queue_.add_pair(left, right);
      words_with_pair_.emplace_back();
    }
    return place->second;
  }

  void add_occurrence(std::uint32_t word, TokenId left, TokenId right) {
    const PairId pair = pair_of(left, right);
    queue_.change_pair(pair, words_[word].count);
    std::vector<std::uint32_t>& words = words_with_pair_[pair];
    if (words.empty() || words.back() != word) words.push_back(word);
  }

  void merge_in_word(std::uint32_t word, TokenId left, TokenId right, TokenId merged) {
    const std::span<TokenId> tokens = tokens_of(word);
    const auto is_merged = [&](TokenId a, TokenId b) { return a == left && b == right; };
    if (std::adjacent_find(tokens.begin(), tokens.end(), is_merged) == tokens.end()) return;
    // Only pairs with one of the three pieces can change. They are taken out, and counted anew.
    const auto may_change = [&](TokenId a, TokenId b) {
      return a == left || a == right || b == left || b == right;
    };
    const Index count = words_[word].count;
    for_each_pair(word, [&](TokenId a, TokenId b) {
      if (may_change(a, b)) queue_.change_pair(pair_of(a, b), -count);
    });
    std::size_t size = 0;
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      const bool merges = index + 1 < tokens.size() && is_merged(tokens[index], tokens[index + 1]);
      tokens[size++] = merges ? merged : tokens[index];
      if (merges) ++index;
    }
    words_[word].size = size;
    for_each_pair(word, [&](TokenId a, TokenId b) {
      if (a == merged || b == merged) {
        add_occurrence(word, a, b);
      } else if (may_change(a, b)) {
        queue_.change_pair(pair_of(a, b), count);
      }
    });
  }

  std::vector<std::string> pieces_;
  std::vector<Word> words_;
  std::vector<TokenId> tokens_;
  text::MergeQueue queue_;
  std::unordered_map<Index, PairId> pair_ids_;
  /// The words in which each pair has ever occurred.
  std::vector<std::vector<std::uint32_t>> words_with_pair_;
};

}  // namespace

Vocabulary train_vocabulary(const WordCounts& words, const TrainingOptions& options,
                            FunctionRef<void(Index)> progress) {
  if (options.size > Vocabulary::size_limit) {
    fail("a vocabulary has at most {} pieces, not {}", Vocabulary::size_limit, options.size);
  }
  if (std::isnan(options.min_gain)) fail("the minimum gain must be a number");
  Corpus corpus(words.sorted());
  const Index special = std::ssize(Vocabulary::special_tokens);
  if (corpus.size() == special) fail("cannot train a vocabulary: the corpus has no words");
  if (corpus.size() > options.size) {
    fail(
        "a size of {} is below the alphabet: the corpus needs {} pieces for its characters and {} "
        "special tokens, so at least {}",
        options.size, corpus.size() - special, special, corpus.size());
  }
  while (corpus.size() < options.size && corpus.merge_best(options.min_gain)) {
    if (progress) progress(corpus.size());
  }
  return Vocabulary(corpus.take_pieces());
}

}  // namespace shardmesh
