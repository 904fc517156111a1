#include "shardmesh/nn/gpt2.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/io/safetensors.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

using Json = nlohmann::ordered_json;

/// Files of the language model have it; those of the bare transformer do not.
constexpr const char* prefix = "transformer.";

constexpr std::pair<const char*, Index DecoderConfig::*> sizes[] = {
    {"vocab_size", &DecoderConfig::vocabulary},
    {"n_positions", &DecoderConfig::positions},
    {"n_layer", &DecoderConfig::layers},
    {"n_embd", &DecoderConfig::width},
    {"n_head", &DecoderConfig::heads}};

/// What a Decoder does, which is also what GPT-2 does where a file does not say.
Json fixed_choices() {
  return {{"model_type", "gpt2"},
          {"activation_function", "gelu_new"},
          {"layer_norm_epsilon", 1e-5},
          {"scale_attn_weights", true},
          {"scale_attn_by_inverse_layer_idx", false},
          {"add_cross_attention", false},
          {"tie_word_embeddings", true}};
}

DecoderConfig parse_config(const Json& json) {
  const Json choices = fixed_choices();
  for (const auto& [key, value] : choices.items()) {
    if (json.value(key, value) == value) continue;
    fail("{} is {}, and only {} is supported", key, json[key].dump(), value.dump());
  }
  DecoderConfig config;
  for (const auto& [key, field] : sizes) config.*field = json.at(key);
  require_valid(config);
  if (const Json hidden = json.value("n_inner", Json());
      !hidden.is_null() && hidden != 4 * config.width) {
    fail("n_inner is {}, and only four times the width is supported", hidden.dump());
  }
  return config;
}

struct Counterpart {
  std::string ours;
  std::string theirs;
  bool is_qkv = false;
};

std::vector<Counterpart> counterparts(const DecoderConfig& config) {
  if (config.experts > 0 || config.query_layer) {
    fail("GPT-2's format has no place for {}", config.experts > 0 ? "experts" : "a query layer");
  }
  const Counterpart in_block[] = {
      {"attention_norm", "ln_1"},       {"attention.in", "attn.c_attn", true},
      {"attention.out", "attn.c_proj"}, {"feed_forward_norm", "ln_2"},
      {"feed_forward.in", "mlp.c_fc"},  {"feed_forward.out", "mlp.c_proj"}};
  std::vector<Counterpart> all{{"words.weight", "wte.weight"}, {"positions.weight", "wpe.weight"}};
  for (const std::string kind : {"weight", "bias"}) {
    all.push_back({"norm." + kind, "ln_f." + kind});
    for (Index layer = 0; layer < config.layers; ++layer) {
      for (const auto& [ours, theirs, is_qkv] : in_block) {
        all.push_back({fmt::format("blocks.{}.{}.{}", layer, ours, kind),
                       fmt::format("h.{}.{}.{}", layer, theirs, kind), is_qkv});
      }
    }
  }
  return all;
}

/// Keeps the last dimension whole, and shares the rows of a matrix among all ranks.
Layout by_rows(const Tensor& tensor) {
  if (tensor.shape().size() == 1) return {};
  return {Split(Parallelism(tensor.mesh()).present({"data", "expert", "x", "y"})), {}};
}

/// Turns a last dimension of [outer, inner, depth] into one of [inner, outer, depth]. GPT-2 has all
/// heads' queries, then their keys and their values; a Decoder keeps each head's three together.
Tensor regroup(const Tensor& x, Index outer, Index inner) {
  const Index rows = x.shape().size() == 1 ? 1 : x.shape()[0];
  const Tensor parts = reshape(reshard(x, by_rows(x)), {rows, outer, inner, -1});
  return reshape(transpose(parts, 1, 2), x.shape());
}

}  // namespace

DecoderConfig read_gpt2_config(const Group& group, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  DecoderConfig config;
  agree(group, [&] {
    const File file(path, File::Access::read);
    if (file.size() > Index{1} << 16) fail("{} is longer than 64 KiB", path.string());
    std::string text(file.size(), ' ');
    file.read_at(0, std::as_writable_bytes(std::span(text)));
    try {
      config = parse_config(Json::parse(text, [](int depth, auto, auto&) { return depth < 16; }));
    } catch (const std::exception& error) {
      fail("{}: {}", path.string(), error.what());
    }
  });
  return config;
}

void load_gpt2(const std::filesystem::path& folder, const DecoderConfig& config,
               const Parameters& parameters) {
  const StoredTensors file =
      open_safetensors(parameters.mesh().group(), folder / "model.safetensors");
  const std::string start = file.contains("wte.weight") ? "" : prefix;
  for (const auto& [ours, theirs, is_qkv] : counterparts(config)) {
    const Tensor& master = parameters[ours].master;
    const Tensor target =
        is_qkv ? empty(master.mesh(), master.shape(), by_rows(master), master.dtype()) : master;
    file.read(start + theirs, target);
    if (is_qkv) assign(master, regroup(target, 3, config.heads));
  }
  parameters.publish();
}

void save_gpt2(const std::filesystem::path& folder, const DecoderConfig& config,
               const Parameters& parameters) {
  NamedTensors tensors;
  for (const auto& [ours, theirs, is_qkv] : counterparts(config)) {
    const Tensor& master = parameters[ours].master;
    tensors.emplace(prefix + theirs, is_qkv ? regroup(master, config.heads, 3) : master);
  }
  Json json = fixed_choices();
  json["architectures"] = Json::array({"GPT2LMHeadModel"});
  for (const auto& [key, field] : sizes) json[key] = config.*field;
  // The defaults are ids in OpenAI's vocabulary.
  json["bos_token_id"] = json["eos_token_id"] = nullptr;
  const std::string text = json.dump(2) + "\n";

  const Group& group = parameters.mesh().group();
  agree(group, [&] {
    if (group.rank() == 0) std::filesystem::create_directories(folder);
  });
  save_safetensors(group, folder / "model.safetensors", tensors, {{"format", "pt"}});
  agree(group, [&] {
    if (group.rank() == 0) replace_file(folder / "config.json", std::as_bytes(std::span(text)));
  });
}

}  // namespace shardmesh::nn
