#pragma once

#include <string>
#include <vector>

#include "shardmesh/nn/block.hpp"

namespace shardmesh::nn {

struct DecoderConfig {
  Index vocabulary = 0;
  Index positions = 0;  ///< The longest sequence.
  Index layers = 0;
  Index width = 0;
  Index heads = 0;
  Index experts = 0;  ///< In every second block; 0 for a dense model.
  /// Makes the last block PanGu-α's query layer, whose queries are learned for each position.
  bool query_layer = false;

  friend bool operator==(const DecoderConfig&, const DecoderConfig&) = default;
};

/// Throws, naming the field, unless a Decoder can have these sizes.
void require_valid(const DecoderConfig& config);

/// Such as "4 layers, width 128, 4 heads, 64 positions, 2000 words, 8 experts".
std::string to_string(const DecoderConfig& config);

/// Throws unless the ranks have room for `bytes` of each value in the blocks and the word table,
/// were those split evenly. Not collective, yet all ranks decide alike.
void require_room(const DecoderConfig& config, double bytes, const Group& ranks);

/// What `choose_mesh` needs to know of passes over `batch` whole sequences.
Workload workload_of(const DecoderConfig& config, Index batch, DType dtype);

/// One cache for each block.
using DecoderCache = std::vector<KeyValueCache>;

/// A language model in the manner of GPT-2. The constructor and calls are collective.
class Decoder {
 public:
  Decoder(Parameters& parameters, const DecoderConfig& config);

  const DecoderConfig& config() const { return config_; }
  DecoderCache empty_cache() const;

  /// The normalised last activations for `tokens`, [batch, positions], which follow those that
  /// `cache` has seen if there is one.
  Stream operator()(const Tensor& tokens, const Mode& mode = {},
                    DecoderCache* cache = nullptr) const;
  /// The scores of the next word, [batch, positions, vocabulary], from such activations.
  Tensor logits(const Tensor& values) const { return words_.logits(values); }
  /// The cross-entropy of predicting `targets`, where -1 counts for nothing, after `tokens`.
  Objective objective(const Tensor& tokens, const Tensor& targets, const Mode& mode = {}) const;

 private:
  DecoderConfig config_;
  TokenEmbedding words_;
  PositionEmbedding positions_;
  std::optional<PositionEmbedding> queries_;
  std::vector<Block> blocks_;
  LayerNorm norm_;
};

}  // namespace shardmesh::nn
