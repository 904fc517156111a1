#include "shardmesh/text/tokenizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "shardmesh/core/threads.hpp"
#include "support/catch.hpp"
#include "text/random_text.hpp"

using Ids = std::vector<sm::TokenId>;
using Strings = std::vector<std::string>;
using testing::random_text;
using testing::repeated;

namespace {

sm::Tokenizer tokenizer_of(Strings pieces, sm::WordRules rules = {}) {
  pieces.insert(pieces.begin(), "[UNK]");
  return sm::Tokenizer(sm::Vocabulary(pieces), rules);
}

std::string pieces_of(const sm::Tokenizer& tokenizer, std::string_view text) {
  std::string pieces;
  for (const sm::TokenId id : tokenizer.encode(text)) {
    pieces += (pieces.empty() ? "" : " ") + tokenizer.vocabulary().piece(id);
  }
  return pieces;
}

/// Greedy longest match of one word, as BERT's authors describe it.
Ids match_plainly(const std::map<std::string, sm::TokenId>& ids, const std::string& word) {
  Ids found;
  for (std::size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    const auto piece = [&] { return (begin > 0 ? "##" : "") + word.substr(begin, end - begin); };
    for (end = word.size(); end > begin && !ids.contains(piece());) --end;
    if (end == begin) return {ids.at("[UNK]")};
    found.push_back(ids.at(piece()));
  }
  return found;
}

}  // namespace

TEST_CASE("words split into their longest pieces, or are unknown as a whole") {
  const auto tokenizer =
      tokenizer_of({"un", "una", "##aff", "##ffable", "##able", "##a", ",", "#"});
  REQUIRE(pieces_of(tokenizer, "Unaffable,unable") == "una ##ffable , [UNK]");
  REQUIRE(pieces_of(tokenizer, "  un\t\r\nunx ##a ") == "un [UNK] # # [UNK]");
  REQUIRE(tokenizer.encode("").empty());
  REQUIRE(tokenizer.encode(" \n\u00A0\u200B").empty());
}

TEST_CASE("uncased text is fully decomposed, and cased text keeps its marks") {
  const Strings pieces{"kanto", "Kantō",  "lushi",    "lǜshi",    "サ",   "ザ",
                       "한",    "\u1112", "##\u1161", "##\u11AB", "οδοσ", "i"};
  const std::string text = "Kantō lǜshi ザ 한";
  REQUIRE(pieces_of(tokenizer_of(pieces), text) == "kanto lushi サ \u1112 ##\u1161 ##\u11AB");
  REQUIRE(pieces_of(tokenizer_of(pieces, sm::WordRules::cased()), text) == text);
  REQUIRE(pieces_of(tokenizer_of(pieces), "ΟΔΟΣ İ Kanto\u0304") == "οδοσ i kanto");
  REQUIRE(pieces_of(tokenizer_of({"i\u0307", "é"}, {.strip_accents = false}), "İ É") ==
          "i\u0307 é");
}

TEST_CASE("spacing marks are put in canonical order") {
  const auto tokenizer = tokenizer_of({"a", "##\U0001D165", "##\U0001D16D"});
  REQUIRE(pieces_of(tokenizer, "a\U0001D16D\u0301\U0001D165") == "a ##\U0001D165 ##\U0001D16D");
  // The grapheme joiner is stripped, but no mark moves across it.
  REQUIRE(pieces_of(tokenizer, "a\U0001D16D\u034F\U0001D165") == "a ##\U0001D16D ##\U0001D165");
}

TEST_CASE("controls vanish, and punctuation and ideographs stand alone") {
  const Strings pieces{"ab", "a", "b", "$", "—", "=", "中", "##中", "\U00020000"};
  const auto tokenizer = tokenizer_of(pieces);
  using namespace std::string_literals;
  for (const std::string& gone : Strings{"\0"s, "\v", "\x7F", "\u0085", "\u00AD", "\uFEFF",
                                         "\uFFFD", "\uE000", "\U000E0001"}) {
    REQUIRE(pieces_of(tokenizer, fmt::format("a{0}b {0} a{0}", gone)) == "ab a");
  }
  REQUIRE(pieces_of(tokenizer, "a$b—a\u2028b\u3000a≠b") == "a $ b — a b a = b");
  REQUIRE(pieces_of(tokenizer, "a中\U00020000b a€") == "a 中 \U00020000 b [UNK]");
  REQUIRE(pieces_of(tokenizer_of(pieces, {.isolate_ideographs = false}), "a中") == "a ##中");
}

TEST_CASE("a word past the longest is unknown") {
  const auto tokenizer = tokenizer_of({"a", "##a", "я", "##я", repeated("a", 101)});
  for (const std::string letter : {"a", "я", "á"}) {
    REQUIRE(tokenizer.encode(repeated(letter, 100)).size() == 100);
    REQUIRE(tokenizer.encode(repeated(letter, 101)) == Ids{0});
    REQUIRE(tokenizer.encode("a " + repeated(letter, 1000000) + " a") == Ids{1, 0, 1});
  }
  REQUIRE(tokenizer.encode("a" + repeated("\u0301", 100000) + "a") == Ids{1, 2});
  REQUIRE(pieces_of(tokenizer_of({"ab", "abc"}, {.max_word_length = 2}), "ab abc") == "ab [UNK]");
  REQUIRE_ERROR(tokenizer_of({}, {.max_word_length = 0}), "1 to 1000 characters");
}

TEST_CASE("special tokens are matched as spelled, and left out of decoded text") {
  const auto tokenizer = tokenizer_of({"[MASK]", "[", "]", "mask", "a", "##b", ".", "'"});
  REQUIRE(pieces_of(tokenizer, "a[MASK]a [[mask][UNK] [MASK") ==
          "a [MASK] a [ [ mask ] [UNK] [ mask");
  const Ids ids = tokenizer.encode("[MASK] Ab a.'a");
  REQUIRE(tokenizer.decode(ids) == "ab a. ' a");
  REQUIRE(tokenizer.decode(ids, true) == "[MASK] ab a. ' a");
  REQUIRE_ERROR(tokenizer.decode(Ids{9}), "id 9 is outside a vocabulary of 9");
  REQUIRE_ERROR(tokenizer.decode(Ids{-1}), "id -1");

  const sm::Vocabulary vocabulary({"[UNK]", "<s>", "<s>>", "s>", "a b"});
  REQUIRE(sm::Tokenizer(vocabulary, {}, {"s>", "<s>", "<s>>"}).encode("<s>><s>s>") == Ids{2, 1, 3});
  REQUIRE_ERROR(sm::Tokenizer(vocabulary, {}, {"<t>"}), "not in the vocabulary");
  REQUIRE_ERROR(sm::Tokenizer(vocabulary, {}, {"a b"}), "white space");
}

TEST_CASE("invalid UTF-8 is refused, and appends nothing") {
  const auto tokenizer = tokenizer_of({"a"});
  for (const std::string bad : {"\x80", "\xC0\x80", "\xC3", "\xE0\x80\x80", "\xE4\xB8",
                                "\xED\xA0\x80", "\xF0\x80\x80\x80", "\xF4\x90\x80\x80", "\xFF"}) {
    for (const std::string after : {"", " a a", "aaaa"}) {
      Ids ids{7};
      REQUIRE_ERROR(tokenizer.append(repeated("a ", 10000).append(bad).append(after), ids),
                    "invalid UTF-8 at byte 20000");
      REQUIRE(ids == Ids{7});
    }
  }
  const std::vector<std::string_view> texts{"a", "a\xFF"};
  REQUIRE_ERROR(tokenizer.encode_batch(texts), "text 1: invalid UTF-8 at byte 1");
}

TEST_CASE("a word seen before has the same ids, and each tokenizer its own") {
  const auto first = tokenizer_of({"a", "##a", "##b"}), second = tokenizer_of({"##b", "a", "##a"});
  for (std::size_t length = 1; length < 40; ++length) {
    for (const char last : {'a', 'b', 'a'}) {
      const std::string word = repeated("a", length) + last;
      Ids ids(length + 1, 2);
      ids.front() = 1;
      ids.back() = last == 'a' ? 2 : 3;
      REQUIRE(first.encode(word) == ids);
      REQUIRE(first.encode(word) == ids);
      for (sm::TokenId& id : ids) id = id % 3 + 1;
      REQUIRE(second.encode(word) == ids);
    }
  }
  // Long words of few pieces, which differ only past the bytes that are compared.
  const std::string stem = repeated("a", 30);
  const auto tokenizer =
      tokenizer_of({stem + "a", stem + "b", stem.substr(0, 12), stem.substr(0, 24)});
  for (int pass = 0; pass < 2; ++pass) {
    for (sm::TokenId id = 1; id <= 4; ++id) {
      REQUIRE(tokenizer.encode(tokenizer.vocabulary().piece(id)) == Ids{id});
    }
    REQUIRE(tokenizer.encode(stem.substr(0, 13) + " " + stem.substr(0, 25)) == Ids{0, 0});
  }
}

TEST_CASE("random vocabularies give the ids of a plain greedy match") {
  const Strings letters{"a", "b", "c", "0", "я", "ก", "\U0001E922"};
  const Strings alone{".", "#", "—", "中"}, blanks{" ", "\n", " \t ", "\u00A0"};
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Strings alphabet(letters.begin(), letters.begin() + 2 + seed % 6);
    Strings pieces{"[UNK]", ".", "#", "##", "#a", "中"};
    for (unsigned count = 5 + random() % 400; count > 0; --count) {
      pieces.push_back((random() % 2 == 0 ? "##" : "") +
                       random_text(random, alphabet, 1 + random() % (random() % 8 == 0 ? 16 : 4)));
    }
    std::shuffle(pieces.begin(), pieces.end(), random);
    std::map<std::string, sm::TokenId> ids;
    for (std::size_t id = 0; id < pieces.size(); ++id) ids[pieces[id]] = id;

    std::string text;
    Ids expected;
    const auto add = [&](const std::string& word) {
      text += word;
      for (const sm::TokenId id : match_plainly(ids, word)) expected.push_back(id);
    };
    for (unsigned words = random() % (seed % 4 == 0 ? 6000 : 100); words > 0; --words) {
      add(random_text(random, alphabet, 1 + random() % (random() % 20 == 0 ? 70 : 8)));
      if (random() % 4 == 0) {
        add(random_text(random, alone, 1));
      } else {
        text += random_text(random, blanks, 1);
      }
    }
    REQUIRE(sm::Tokenizer(sm::Vocabulary(pieces)).encode(text) == expected);
  }
}

TEST_CASE("batches and lines have the ids of their texts, on any number of threads") {
  const auto tokenizer = tokenizer_of({"a", "##a", "b", "##b", "ab", "!", "[SEP]"});
  std::mt19937 random(1);
  Strings texts(12000);
  for (std::string& text : texts) {
    text = random_text(random, {"a", "B", " ", "!", "\n", "[SEP]", "é"}, random() % 20);
  }
  texts.resize(texts.size() + 3);
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  for (const int threads : {1, 3}) {
    sm::set_thread_count(threads);
    const sm::TokenBatch batch = tokenizer.encode_batch(views);
    sm::set_thread_count(0);
    REQUIRE(batch.size() == std::ssize(texts));
    for (sm::Index index = 0; index < batch.size(); ++index) {
      REQUIRE(Ids(batch[index].begin(), batch[index].end()) == tokenizer.encode(texts[index]));
    }
  }
  REQUIRE(tokenizer.encode_batch(texts).ids == tokenizer.encode_batch(views).ids);
  REQUIRE(tokenizer.encode_batch({}).size() == 0);

  Ids ids;
  tokenizer.append_lines("aa\r\n\n[SEP]\nb", ids);
  constexpr sm::TokenId end = sm::Tokenizer::line_end;
  REQUIRE(ids == Ids{1, 2, end, end, 7, end, 3});
}
