#pragma once

#include <optional>
#include <string>

#include "shardmesh/nn/parameters.hpp"
#include "shardmesh/ops/experts.hpp"
#include "shardmesh/ops/layers.hpp"

// A layer is a cheap handle to its parameters, which it names `name` and a suffix. Activations are
// [batch, positions, width], laid out as `Parallelism::activations` says. Constructors and calls
// are collective.
namespace shardmesh::nn {

/// GPT-2's deviation of initial weights.
inline constexpr double usual_deviation = 0.02;

/// How a forward pass runs. The default evaluates.
struct Mode {
  /// Given in training: the same on all ranks, and new for each pass.
  std::optional<RandomKey> key;
  double dropout = 0;
  /// Each block saves only its input, and runs again in the backward pass.
  bool recompute = false;

  /// The same with independent random numbers, for one part of a model.
  Mode fork(std::uint64_t part) const;
  /// Applies dropout, in training.
  Tensor drop(const Tensor& x) const;
};

class Linear {
 public:
  struct Sizes {
    Index inputs = 0;
    Index outputs = 0;
    /// Whether the inputs are the model's width, or else the outputs.
    bool leaves_width = true;
    /// The features on the other side stay together in runs of this many, such as a head's.
    Index granule = 1;
  };

  Linear(Parameters& parameters, const std::string& name, const Sizes& sizes,
         double deviation = usual_deviation);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
  Layout result_;
};

class LayerNorm {
 public:
  LayerNorm(Parameters& parameters, const std::string& name, Index width);
  Tensor operator()(const Tensor& x) const { return layer_norm(x, weight_, bias_); }

 private:
  Tensor weight_, bias_;
};

/// A vector for each word, which also scores the words at the model's end.
class TokenEmbedding {
 public:
  TokenEmbedding(Parameters& parameters, const std::string& name, Index words, Index width);
  /// Of `tokens`, [batch, positions].
  Tensor operator()(const Tensor& tokens) const;
  /// [batch, positions, words].
  Tensor logits(const Tensor& x) const;

 private:
  Tensor table_;
  Layout activations_;
  DType dtype_;
};

/// A learned vector for each position.
class PositionEmbedding {
 public:
  PositionEmbedding(Parameters& parameters, const std::string& name, Index positions, Index width);
  /// For the places of `tokens`, counted from `first`. Throws if they run past the last position.
  Tensor operator()(const Tensor& tokens, Index first = 0) const;

 private:
  Tensor table_;
  DType dtype_;
};

/// The keys and values that one attention layer has seen. For passes without gradients.
class KeyValueCache {
 public:
  explicit KeyValueCache(Index capacity) : capacity_(capacity) {}

  Index length() const { return length_; }
  /// Appends `more`, [batch, positions, heads, 2, depth], and returns all so far. Throws past the
  /// capacity.
  Tensor append(const Tensor& more);

 private:
  Index capacity_;
  Index length_ = 0;
  std::optional<Tensor> storage_;
};

/// Multi-head attention, with its projections.
class Attention {
 public:
  struct Sizes {
    Index width = 0;
    Index heads = 1;
    /// Whether the queries come from other activations than the keys and values.
    bool cross = false;
  };

  /// Throws unless the heads divide the width.
  Attention(Parameters& parameters, const std::string& name, const Sizes& sizes,
            double output_deviation = usual_deviation);

  /// Keys and values come from `x`, after those in `cache` if there is one. `queries` is given for
  /// cross attention, and only then.
  Tensor operator()(const Tensor& x, const std::optional<Tensor>& queries,
                    const AttentionOptions& options, KeyValueCache* cache = nullptr) const;

 private:
  Index heads_, depth_;
  std::optional<Linear> query_;
  Linear in_;  // For each head in turn: its query unless `query_` makes that, key, and value.
  Linear out_;
};

class FeedForward {
 public:
  FeedForward(Parameters& parameters, const std::string& name, Index width, Index hidden,
              double output_deviation = usual_deviation);
  Tensor operator()(const Tensor& x) const;

 private:
  Linear in_, out_;
};

/// GShard's top-2 mixture of feed-forward experts. Each sequence is a group of the gate.
class ExpertFeedForward {
 public:
  ExpertFeedForward(Parameters& parameters, const std::string& name, Index experts, Index width,
                    Index hidden, double output_deviation = usual_deviation);
  /// `mask`, [batch, positions], has 0 for padding.
  ExpertResults operator()(const Tensor& x, const Mode& mode,
                           const std::optional<Tensor>& mask = {}) const;

 private:
  ExpertParameters weights_;
};

}  // namespace shardmesh::nn
