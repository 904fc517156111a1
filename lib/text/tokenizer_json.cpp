#include "text/tokenizer_json.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/json_depth.hpp"

namespace shardmesh::text {
namespace {

using Json = nlohmann::json;

constexpr int depth_limit = 64;

/// A member of an object; null if it has none.
const Json& member(const Json& object, const char* name) {
  static const Json missing;
  return object.contains(name) ? object[name] : missing;
}

template <class T>
T setting(const Json& object, const char* name, T otherwise) {
  const Json& value = member(object, name);
  return value.is_null() ? otherwise : value.get<T>();
}

/// Requires a setting's value. It may be left out if that is also its default.
void require(const Json& root, const char* section, const char* name, const Json& expected,
             bool is_default) {
  const Json& value = member(member(root, section), name);
  if (value == expected || (is_default && value.is_null())) return;
  fail("{}.{} is {}, and only {} is supported", section, name, value.dump(), expected.dump());
}

WordRules read_rules(const Json& root) {
  const Json& normalizer = root.at("normalizer");
  const bool lowercase = setting(normalizer, "lowercase", true);
  // Null stands for no limit, and ours is the nearest.
  const auto length =
      setting<Json>(root.at("model"), "max_input_chars_per_word", WordRules::length_limit);
  if (!length.is_number_integer() || length < 1 || length > WordRules::length_limit) {
    fail("model.max_input_chars_per_word is {}, and must be 1 to {}", length.dump(),
         WordRules::length_limit);
  }
  return {.lowercase = lowercase,
          .strip_accents = setting(normalizer, "strip_accents", lowercase),
          .isolate_ideographs = setting(normalizer, "handle_chinese_chars", true),
          .max_word_length = length.get<int>()};
}

Tokenizer build(const Json& root) {
  require(root, "model", "type", "WordPiece", true);
  require(root, "model", "unk_token", Vocabulary::unknown, true);
  require(root, "model", "continuing_subword_prefix", Vocabulary::continuation, true);
  require(root, "normalizer", "type", "BertNormalizer", false);
  require(root, "normalizer", "clean_text", true, true);
  require(root, "pre_tokenizer", "type", "BertPreTokenizer", false);
  if (!member(root, "piece_normalizer").is_null()) fail("a piece_normalizer is not supported");

  const Json& listed = root.at("model").at("vocab");
  if (!listed.is_object()) fail("model.vocab must map pieces to ids");
  std::vector<std::string> pieces(listed.size());
  for (const auto& item : listed.items()) {
    const Json& id = item.value();
    if (!id.is_number_unsigned() || id >= pieces.size()) {
      fail("\"{}\" has the id {}, but ids must be integers from 0 without gaps", item.key(),
           id.dump());
    }
    std::string& piece = pieces[id.get<std::size_t>()];
    if (!piece.empty()) fail("\"{}\" and \"{}\" have one id", piece, item.key());
    piece = item.key();
  }
  std::vector<std::string> special_tokens;
  for (const Json& token : member(root, "added_tokens")) {
    const auto& content = special_tokens.emplace_back(token.at("content").get<std::string>());
    if (!setting(token, "special", false) || setting(token, "normalized", false) ||
        setting(token, "single_word", false)) {
      fail("the added token \"{}\" must be special, and neither normalized nor single_word",
           content);
    }
    // As in Hugging Face, a new token takes the next id, whatever id it states.
    if (!listed.contains(content)) pieces.push_back(content);
  }
  return {Vocabulary(std::move(pieces)), read_rules(root), std::move(special_tokens)};
}

}  // namespace

Tokenizer parse_tokenizer_json(std::string_view contents) {
  if (json_nests_past(contents, depth_limit))
    fail("the JSON is nested more than {} deep", depth_limit);
  try {
    return build(Json::parse(contents));
  } catch (const Json::exception& error) {
    fail("not a tokenizer.json: {}", error.what());
  }
}

}  // namespace shardmesh::text
