#include "saved_model.hpp"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/io/checkpoint.hpp"
#include "shardmesh/nn/gpt2.hpp"

namespace shardmesh::nn {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DecoderConfig, vocabulary, positions, layers, width, heads,
                                   experts, query_layer)
}

namespace lm {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// With the keys of Hugging Face's tokenizer_config.json.
Json rules_to_json(const sm::WordRules& rules) {
  return {{"tokenizer_class", "BertTokenizer"},
          {"do_lower_case", rules.lowercase},
          {"strip_accents", rules.strip_accents},
          {"tokenize_chinese_chars", rules.isolate_ideographs}};
}

sm::WordRules rules_from_json(const Json& json) {
  const bool lowercase = json.value("do_lower_case", true);
  const Json accents = json.value("strip_accents", Json());
  return {lowercase, accents.is_null() ? lowercase : accents.get<bool>(),
          json.value("tokenize_chinese_chars", true),
          json.value("max_word_length", sm::WordRules().max_word_length)};
}

std::optional<sm::Tokenizer> tokenizer_in(const fs::path& folder) {
  if (!fs::exists(folder / "vocab.txt")) return std::nullopt;
  std::ifstream rules(folder / "tokenizer_config.json");
  return sm::Tokenizer::load(folder / "vocab.txt",
                             rules ? rules_from_json(Json::parse(rules)) : sm::WordRules());
}

}  // namespace

sm::Metadata describe(const sm::nn::DecoderConfig& config,
                      const std::optional<sm::Tokenizer>& tokenizer) {
  sm::Metadata metadata{{"model", Json(config).dump()}};
  if (!tokenizer) return metadata;
  Json json = rules_to_json(tokenizer->rules());
  json["max_word_length"] = tokenizer->rules().max_word_length;
  json["special_tokens"] = tokenizer->special_tokens();
  json["pieces"] = tokenizer->vocabulary().pieces();
  metadata["tokenizer"] = json.dump();
  return metadata;
}

void save_tokenizer(const sm::Tokenizer& tokenizer, const fs::path& folder) {
  tokenizer.vocabulary().save(folder / "vocab.txt");
  const std::string rules = rules_to_json(tokenizer.rules()).dump(2) + "\n";
  sm::replace_file(folder / "tokenizer_config.json", std::as_bytes(std::span(rules)));
}

SavedModel::SavedModel(const sm::Group& world, const fs::path& folder) : folder_(folder) {
  const fs::path inside = folder / checkpoint_name;
  if (has_checkpoint(world, inside)) checkpoint_ = open_checkpoint(world, inside);
  sm::agree(world, [&] {
    if (checkpoint_ || fs::exists(folder / "config.json")) return;
    throw sm::Error(
        fmt::format("{} is neither the folder of a run with a checkpoint nor a Hugging Face model",
                    folder.string()));
  });
  if (!checkpoint_) config_ = sm::nn::read_gpt2_config(world, folder);
  sm::agree(world, [&] {
    try {
      if (!checkpoint_) {
        tokenizer_ = tokenizer_in(folder);
        return;
      }
      Json::parse(note("model")).get_to(config_);
      require_valid(config_);
      if (!checkpoint_->metadata().contains("tokenizer")) return;
      const Json json = Json::parse(note("tokenizer"));
      tokenizer_.emplace(sm::Vocabulary(json.at("pieces").get<std::vector<std::string>>()),
                         rules_from_json(json),
                         json.at("special_tokens").get<std::vector<std::string>>());
    } catch (const Json::exception& error) {
      throw sm::Error(fmt::format("{} describes its model or tokenizer wrongly: {}",
                                  folder.string(), error.what()));
    }
  });
}

const std::string& SavedModel::note(const std::string& key) const {
  if (!checkpoint_ || !checkpoint_->metadata().contains(key)) {
    throw sm::Error(fmt::format("{} was not written by {} train", folder_.string(), program_name));
  }
  return checkpoint_->metadata().at(key);
}

void SavedModel::load(const sm::nn::Parameters& parameters) const {
  if (checkpoint_) return parameters.restore(*checkpoint_);
  load_gpt2(folder_, config_, parameters);
}

LoadedModel::LoadedModel(const SavedModel& saved, const sm::Mesh& mesh, sm::DType dtype)
    : parameters(sm::nn::Parallelism(mesh), {.dtype = dtype, .seed = std::nullopt}),
      decoder(parameters, saved.config()) {
  saved.load(parameters);
}

sm::Mesh make_mesh(const sm::Group& world, const std::string& option,
                   const sm::nn::Workload& work) {
  return {world, option.empty() ? choose_mesh(work, world) : sm::nn::parse_mesh(option)};
}

}  // namespace lm
