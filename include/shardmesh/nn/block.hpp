#pragma once

#include <variant>

#include "shardmesh/nn/layers.hpp"

namespace shardmesh::nn {

/// What flows from block to block.
struct Stream {
  Tensor values;
  /// The sum of the expert layers' balance losses, each scaled to be 1 for an even load.
  std::optional<Tensor> balance_loss;
  /// One for each expert layer.
  std::vector<moe::Load> loads;
};

/// What a model gives for one part of a batch.
struct Objective {
  Tensor loss;  ///< The mean over this part's labelled tokens.
  /// This part's share of the labelled tokens of the whole batch.
  double share = 1;
  std::optional<Tensor> balance_loss;
  std::vector<moe::Load> loads;
};

struct BlockConfig {
  Index width = 0;
  Index heads = 1;
  Index experts = 0;  ///< 0 for a dense feed-forward layer.
  bool causal = true;
  /// Whether the attention's queries are given, as in PanGu-α's query layer.
  bool given_queries = false;
  /// Of the weights that write to the residual stream.
  double output_deviation = usual_deviation;
};

struct BlockInputs {
  std::optional<Tensor> queries;
  /// [batch, positions], with 0 for padding. Not together with a cache.
  std::optional<Tensor> mask;
  KeyValueCache* cache = nullptr;
};

/// Attention and then a feed-forward layer of four times the width, each after a layer norm and
/// inside a residual connection. The constructor and calls are collective.
class Block {
 public:
  Block(Parameters& parameters, const std::string& name, const BlockConfig& config);
  /// With `mode.recompute` the block must last until the backward pass.
  Stream operator()(Stream stream, const Mode& mode, const BlockInputs& inputs = {}) const;

 private:
  Stream run(const Tensor& x, const Mode& mode, const BlockInputs& inputs) const;

  BlockConfig config_;
  LayerNorm attention_norm_;
  Attention attention_;
  LayerNorm feed_forward_norm_;
  std::variant<FeedForward, ExpertFeedForward> feed_forward_;
};

}  // namespace shardmesh::nn
