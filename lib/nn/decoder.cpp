#include "shardmesh/nn/decoder.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "shardmesh/ops/arithmetic.hpp"

namespace shardmesh::nn {
namespace {

const DecoderConfig& checked(const DecoderConfig& config, const Parameters& parameters) {
  require_valid(config);
  require_room(config, size_of(DType::f32), parameters.mesh().group());
  return config;
}

std::vector<Block> make_blocks(Parameters& parameters, const DecoderConfig& config) {
  std::vector<Block> blocks;
  for (Index layer = 0; layer < config.layers; ++layer) {
    blocks.emplace_back(
        parameters, fmt::format("blocks.{}", layer),
        BlockConfig{.width = config.width,
                    .heads = config.heads,
                    .experts = layer % 2 == 1 ? config.experts : 0,
                    .given_queries = config.query_layer && layer + 1 == config.layers,
                    .output_deviation = usual_deviation / std::sqrt(2 * config.layers)});
  }
  return blocks;
}

}  // namespace

void require_valid(const DecoderConfig& config) {
  const auto require_within = [](std::string_view what, Index value, Index least, Index most) {
    if (value < least || value > most) {
      fail("the model's {} must be from {} to {}, not {}", what, least, most, value);
    }
  };
  require_within("vocabulary", config.vocabulary, 1, Index{1} << 24);
  require_within("positions", config.positions, 1, Index{1} << 24);
  require_within("layers", config.layers, 1, 4096);
  require_within("width", config.width, 1, Index{1} << 20);
  require_within("heads", config.heads, 1, config.width);
  if (config.width % config.heads != 0) {
    fail("{} heads do not divide the width {}", config.heads, config.width);
  }
  if (config.experts == 0) return;
  require_within("experts", config.experts, 2, Index{1} << 16);
  if (config.layers < 2) fail("experts are in every second layer, so they need at least 2 layers");
}

std::string to_string(const DecoderConfig& config) {
  return fmt::format("{} layers, width {}, {} heads, {} positions, {} words{}{}", config.layers,
                     config.width, config.heads, config.positions, config.vocabulary,
                     config.experts > 0 ? fmt::format(", {} experts", config.experts) : "",
                     config.query_layer ? ", query layer" : "");
}

void require_room(const DecoderConfig& config, double bytes, const Group& ranks) {
  const Index more_experts = config.layers / 2 * std::max<Index>(config.experts - 1, 0);
  const double width = config.width;
  const double values =
      width * (width * (12 * config.layers + 8 * more_experts) + config.vocabulary);
  ranks.require_memory("a model of " + to_string(config),
                       [&](int) { return values * bytes / ranks.size(); });
}

Workload workload_of(const DecoderConfig& config, Index batch, DType dtype) {
  return {batch,        config.positions,  config.layers,  config.width,
          config.heads, config.vocabulary, config.experts, dtype};
}

Decoder::Decoder(Parameters& parameters, const DecoderConfig& config)
    : config_(checked(config, parameters)),
      words_(parameters, "words", config.vocabulary, config.width),
      positions_(parameters, "positions", config.positions, config.width),
      queries_(config.query_layer ? std::optional(PositionEmbedding(parameters, "queries",
                                                                    config.positions, config.width))
                                  : std::nullopt),
      blocks_(make_blocks(parameters, config)),
      norm_(parameters, "norm", config.width) {}

DecoderCache Decoder::empty_cache() const {
  return {blocks_.size(), KeyValueCache(config_.positions)};
}

Stream Decoder::operator()(const Tensor& tokens, const Mode& mode, DecoderCache* cache) const {
  const Index first = cache == nullptr ? 0 : cache->front().length();
  const Tensor places = positions_(tokens, first);
  Stream stream{mode.fork(0).drop(words_(tokens) + places)};
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    BlockInputs inputs{.cache = cache == nullptr ? nullptr : &(*cache)[layer]};
    if (queries_ && layer + 1 == blocks_.size()) inputs.queries = (*queries_)(tokens, first);
    stream = blocks_[layer](std::move(stream), mode.fork(layer + 1), inputs);
  }
  stream.values = norm_(stream.values);
  return stream;
}

Objective Decoder::objective(const Tensor& tokens, const Tensor& targets, const Mode& mode) const {
  Stream stream = (*this)(tokens, mode);
  return {.loss = cross_entropy(logits(stream.values), targets),
          .balance_loss = stream.balance_loss,
          .loads = std::move(stream.loads)};
}

}  // namespace shardmesh::nn
