#include "shardmesh/text/training.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "shardmesh/text/tokenizer.hpp"
#include "support/catch.hpp"
#include "text/random_text.hpp"
#include "text/unicode.hpp"

using Strings = std::vector<std::string>;
using Pair = std::pair<std::string, std::string>;
/// Each distinct word as its pieces, with its count.
using Corpus = std::vector<std::pair<Strings, sm::Index>>;

namespace {

sm::WordCounts counts_of(const std::string& text, sm::WordRules rules = {}) {
  sm::WordCounts counts(rules);
  counts.add_text(text);
  return counts;
}

Strings train(const std::string& text, const sm::TrainingOptions& options) {
  return sm::train_vocabulary(counts_of(text), options).pieces();
}

Corpus in_characters(const std::string& ascii) {
  Corpus corpus;
  for (const auto& [word, count] : counts_of(ascii).sorted()) {
    Strings& pieces = corpus.emplace_back(Strings{}, count).first;
    for (const char letter : word)
      pieces.push_back(std::string(pieces.empty() ? "" : "##") + letter);
  }
  return corpus;
}

double log_likelihood(const Corpus& corpus) {
  std::map<std::string, double> counts;
  double total = 0, sum = 0;
  for (const auto& [pieces, count] : corpus) {
    for (const std::string& piece : pieces) counts[piece] += count;
    total += count * pieces.size();
  }
  for (const auto& [piece, count] : counts) sum += count * std::log(count / total);
  return sum;
}

std::string joined(const Pair& pair) { return pair.first + pair.second.substr(2); }

Corpus merged(Corpus corpus, const Pair& pair) {
  for (auto& [pieces, count] : corpus) {
    for (std::size_t index = 0; index + 1 < pieces.size(); ++index) {
      if (pieces[index] != pair.first || pieces[index + 1] != pair.second) continue;
      pieces[index] = joined(pair);
      pieces.erase(pieces.begin() + index + 1);
    }
  }
  return corpus;
}

/// What each possible merge gains, found by making it.
std::map<Pair, double> gains_of(const Corpus& corpus) {
  std::map<Pair, double> gains;
  for (const auto& [pieces, count] : corpus) {
    for (std::size_t index = 1; index < pieces.size(); ++index) {
      gains[{pieces[index - 1], pieces[index]}] = 0;
    }
  }
  const double before = log_likelihood(corpus);
  for (auto& [pair, gain] : gains) gain = log_likelihood(merged(corpus, pair)) - before;
  return gains;
}

}  // namespace

TEST_CASE("each merge raises the likelihood most, until none gains enough") {
  const Strings letters{"a", "a", "b", "c", "ab", "d", "e"};
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Strings alphabet(letters.begin(), letters.begin() + 2 + seed % 6);
    std::string text;
    for (int word = 0; word < 25; ++word) {
      text += testing::repeated(testing::random_text(random, alphabet, 1 + random() % 7) + " ",
                                1 + random() % (seed % 2 == 0 ? 3 : 300));
    }
    const double min_gain = std::array{0.0, 4.0, -1e9}[seed / 2 % 3];
    const Strings pieces = train(text, {.size = 1000, .min_gain = min_gain});
    REQUIRE(std::set(pieces.begin(), pieces.end()).size() == pieces.size());

    Corpus corpus = in_characters(text);
    const auto is_merge = [](const std::string& piece) {
      return piece.size() > (piece[0] == '#' ? 3 : 1);
    };
    for (auto piece = std::find_if(pieces.begin() + 5, pieces.end(), is_merge);; ++piece) {
      double best = -1e18, gained = -1e18;
      Pair made;
      for (const auto& [pair, gain] : gains_of(corpus)) {
        best = std::max(best, gain);
        if (piece != pieces.end() && joined(pair) == *piece)
          std::tie(made, gained) = std::tie(pair, gain);
      }
      if (piece == pieces.end()) {
        REQUIRE(best <= min_gain + 1e-7);
        break;
      }
      CAPTURE(*piece);
      REQUIRE(gained >= std::max(best, min_gain) - 1e-7);
      corpus = merged(corpus, made);
    }
  }
}

TEST_CASE("a vocabulary is the special tokens, the alphabet and the merges") {
  REQUIRE(train("Ab, ab ÁB\ncd", {.size = 13}) == Strings{"[PAD]", "[UNK]", "[CLS]", "[SEP]",
                                                          "[MASK]", ",", "a", "b", "c", "d", "##b",
                                                          "##d", "ab"});
  const sm::Tokenizer cased(sm::train_vocabulary(counts_of("Áb ab Áb", sm::WordRules::cased()), {}),
                            sm::WordRules::cased());
  REQUIRE(cased.decode(cased.encode("Áb ab b")) == "Áb ab b");
}

TEST_CASE("tied counts give one vocabulary, in any order and from any parts") {
  std::mt19937 random(3);
  Strings words;
  for (char first = 'a'; first <= 'z'; ++first) {
    for (char second = 'a'; second <= 'z'; ++second) words.push_back({first, second, first, ' '});
  }
  std::set<Strings> results;
  for (int run = 0; run < 20; ++run) {
    std::shuffle(words.begin(), words.end(), random);
    Strings parts(1 + run % 4);
    for (const std::string& word : words) parts[random() % parts.size()] += word;
    sm::WordCounts counts;
    for (const std::string& part : parts) counts.add_packed(counts_of(part).pack());
    results.insert(sm::train_vocabulary(counts, {.size = 300, .min_gain = -10}).pieces());
  }
  REQUIRE(results.size() == 1);
  REQUIRE(results.begin()->size() == 300);
}

TEST_CASE("a vocabulary is never larger than asked") {
  std::string text;
  for (char32_t index = 0; index < 300; ++index) sm::text::append_character(0x4E00 + index, text);
  REQUIRE_ERROR(train(text, {.size = 100}), "a size of 100 is below the alphabet");
  REQUIRE_ERROR(train(text, {.size = 304}), "at least 305");
  REQUIRE(train(text, {.size = 305}).size() == 305);
}

TEST_CASE("a corpus without usable words is refused") {
  REQUIRE_ERROR(train(" \n", {}), "no words");
  REQUIRE_ERROR(train(std::string(1000000, 'a'), {}), "no words");
  REQUIRE_ERROR(counts_of("a\xFF"), "invalid UTF-8 at byte 1");
  REQUIRE_ERROR(sm::WordCounts().add_packed("abc"), "not packed word counts");
}
