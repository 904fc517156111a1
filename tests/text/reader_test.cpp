#include "shardmesh/text/reader.hpp"

#include <algorithm>

#include "shardmesh/text/tokenizer.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"
#include "text/random_text.hpp"

using Ids = std::vector<sm::TokenId>;
using testing::repeated;

namespace {

const sm::Tokenizer& tokenizer() {
  static const sm::Tokenizer tokenizer(
      sm::Vocabulary({"[UNK]", "[SEP]", "[", "]", "sep", "a", "##a", "я", "##я", "中", "—"}));
  return tokenizer;
}

struct Reading {
  Ids ids;
  std::size_t longest_passage = 0;
};

/// Tokenizes a file of `text`, one part after another.
Reading read(const std::string& text, int parts, sm::Index passage_bytes) {
  const testing::ScratchFolder folder;
  testing::write_file(folder.path() / "in.txt", text);
  Reading reading;
  sm::Index bytes = 0;
  // From the last part to the first, so that a fault's line cannot come from an earlier reader.
  for (int part = parts - 1; part >= 0; --part) {
    sm::TextReader reader(
        folder.path() / "in.txt",
        {tokenizer().rules(), tokenizer().special_tokens(), part, parts, passage_bytes});
    Ids ids;
    const auto encode = [&](sm::Index, std::string_view passage) {
      tokenizer().append_lines(passage, ids);
      reading.longest_passage = std::max(reading.longest_passage, passage.size());
    };
    while (reader.process(1, encode) > 0) {
    }
    reading.ids.insert(reading.ids.begin(), ids.begin(), ids.end());
    bytes += reader.bytes_read();
  }
  REQUIRE(bytes == std::ssize(text));
  return reading;
}

Ids whole(const std::string& text) {
  Ids ids;
  tokenizer().append_lines(text, ids);
  return ids;
}

}  // namespace

TEST_CASE("passages and parts of any size give the ids of the whole text") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const std::string text = testing::random_text(
        random, {"a", "a", "я", "中", "—", " ", "\r\n", "[SEP]", "[", "SEP]", "\u0301", "\uFEFF"},
        random() % 200);
    CAPTURE(text);
    REQUIRE(read(text, 1 + trial % 7, 4 + trial % 23).ids == whole(text));
  }
}

TEST_CASE("passages stay short in a text without white space") {
  for (const std::string part : {"a", "я", "中", "a—", "[", "[SEP]", "\u200B", "a\u0301"}) {
    const std::string text = "a [SEP]a" + repeated(part, 50000) + "a[SEP] я";
    CAPTURE(part);
    const Reading reading = read(text, 1, 4096);
    REQUIRE(reading.ids == whole(text));
    REQUIRE(reading.longest_passage < 16000);
  }
  const std::string sparse = repeated("a" + std::string(3000, '\0'), 90);
  REQUIRE(read(sparse, 1, 4096).ids == whole(sparse));
}

TEST_CASE("invalid UTF-8 is reported with its file and line") {
  for (const int parts : {1, 3}) {
    REQUIRE_ERROR(read(repeated("a я\n", 500) + "a\xE9 a\na\n", parts, 64),
                  "in.txt, line 501: invalid UTF-8 (byte 0xE9)");
  }
  REQUIRE_ERROR(read("a\n" + repeated("\x80", 100000), 1, 4096), "line 2: invalid UTF-8");
  REQUIRE_ERROR(read("a\n" + repeated("a", 50000) + "\xFF" + repeated("a", 50000), 1, 4096),
                "line 2: invalid UTF-8");
  REQUIRE_ERROR(read("a\n\xE4\xB8", 1, 64), "line 2: invalid UTF-8");
}

TEST_CASE("a file that cannot be read is named") {
  const testing::ScratchFolder folder;
  REQUIRE_ERROR(sm::TextReader(folder.path() / "none"), "none: No such file");
  REQUIRE_ERROR(sm::TextReader(folder.path() / "none", {.part = 1, .parts = 2}), "No such file");
  REQUIRE_ERROR(sm::TextReader(folder.path()).process(1, [](sm::Index, std::string_view) {}),
                "Is a directory");
}
