#include "shardmesh/text/tokenizer.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using Ids = std::vector<sm::TokenId>;
using Strings = std::vector<std::string>;

namespace {

sm::Tokenizer load(const std::string& name, const std::string& contents) {
  const testing::ScratchFolder folder;
  testing::write_file(folder.path() / name, contents);
  return sm::Tokenizer::load(folder.path() / name);
}

const std::string json = R"({
  "added_tokens": [{"id": 0, "content": "[UNK]", "special": true, "normalized": false},
                   {"id": 4, "content": "<e>", "special": true}],
  "normalizer": {"type": "BertNormalizer", "clean_text": true, "lowercase": false,
                 "strip_accents": null},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 3, "vocab": {"a": 2, "[UNK]": 0, "##a": 3, "É": 1}}})";

sm::Tokenizer load_changed(const std::string& from, const std::string& to) {
  return load("tokenizer.json", std::string(json).replace(json.find(from), from.size(), to));
}

}  // namespace

TEST_CASE("a vocab.txt reads the same however it was saved") {
  for (const std::string contents : {"[UNK]\né\n##b\n", "[UNK]\né\n##b", "[UNK]\r\né\r\n##b\r\n",
                                     "\uFEFF[UNK]\né\n##b\n", "[UNK] \né\t\n##b\n\n\r\n"}) {
    REQUIRE(load("vocab.txt", contents).vocabulary().pieces() == Strings{"[UNK]", "é", "##b"});
  }
}

TEST_CASE("a vocabulary is saved a piece a line, and a repeated piece has its last id") {
  const testing::ScratchFolder folder;
  const sm::Vocabulary vocabulary({"[UNK]", "a", "é", "a"});
  vocabulary.save(folder.path() / "vocab.txt");
  REQUIRE(testing::contents_of(folder.path() / "vocab.txt") == "[UNK]\na\né\na\n");
  REQUIRE(vocabulary.find("a") == 3);
  REQUIRE(!vocabulary.find("b"));
  REQUIRE_ERROR(sm::Vocabulary({"a "}).save(folder.path() / "vocab.txt"), "would be lost");
}

TEST_CASE("a bad vocabulary is named with its cause") {
  REQUIRE_ERROR(load("v.txt", "a\nb\n"), "v.txt: the vocabulary has no [UNK]");
  REQUIRE_ERROR(load("v.txt", ""), "v.txt: the vocabulary has no [UNK]");
  REQUIRE_ERROR(load("v.txt", "[UNK]\na\n\xE9\n"), "v.txt, line 3: invalid UTF-8");
  REQUIRE_ERROR(load("v.txt", "[UNK]\n\na\n"), "v.txt, line 2: a blank line");
  REQUIRE_ERROR(load("v.txt", "[UNK]\ra\r"), "v.txt, line 1: a carriage return");
  REQUIRE_ERROR(sm::Tokenizer::load("/no/such/vocab.txt"), "cannot open /no/such/vocab.txt");
  REQUIRE_ERROR(sm::Vocabulary({"a", ""}), "piece 1 of the vocabulary is empty");
  REQUIRE_ERROR(sm::Vocabulary({"a\nb"}), "line feed");
}

TEST_CASE("a tokenizer.json brings its rules and its special tokens") {
  for (const std::string& contents : {json, "\uFEFF" + json}) {
    REQUIRE(load("Tokenizer.JSON", contents).encode("É aaa<e>aaaa A") == Ids{1, 2, 3, 3, 4, 0, 0});
  }
  REQUIRE(load_changed("\"lowercase\": false", "\"lowercase\": true").encode("Á") == Ids{2});
  REQUIRE(load_changed("\"id\": 4", "\"id\": 1").encode("<e>") == Ids{4});
  REQUIRE(load_changed("word\": 3", "word\": null").rules().max_word_length == 1000);
  REQUIRE(load_changed("null", "true").encode("á Á") == Ids{2, 0});
}

TEST_CASE("a tokenizer.json that would give other ids is refused") {
  REQUIRE_ERROR(load_changed("WordPiece", "BPE"), "tokenizer.json: model.type is \"BPE\"");
  REQUIRE_ERROR(load_changed("BertNormalizer", "NFKC"), "normalizer.type");
  REQUIRE_ERROR(load_changed("BertPreTokenizer", "Whitespace"), "pre_tokenizer.type");
  REQUIRE_ERROR(load_changed("\"##\"", "\"@@\""), "continuing_subword_prefix");
  REQUIRE_ERROR(load_changed("\"normalized\": false", "\"normalized\": true"), "added token");
  REQUIRE_ERROR(load_changed("\"a\": 2", "\"a\": 99999999999"), "without gaps");
  REQUIRE_ERROR(load_changed("\"a\": 2", "\"a\": 3"), "have one id");
  REQUIRE_ERROR(load_changed("word\": 3", "word\": 1001"), "must be 1 to 1000");
  REQUIRE_ERROR(load("t.json", json.substr(0, 100)), "t.json: not a tokenizer.json");
  REQUIRE_ERROR(load("t.json", std::string(100000, '[')), "nested more than 64 deep");
  // Quadratic parsing of this would outlast the test's time limit.
  std::string objects = "[{}";
  for (int count = 0; count < 2'000'000; ++count) objects += ",{}";
  REQUIRE_ERROR(load("t.json", objects + "]"), "normalizer.type is null");
}
