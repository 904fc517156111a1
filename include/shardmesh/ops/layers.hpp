#pragma once

#include <optional>

#include "shardmesh/core/random.hpp"
#include "shardmesh/tensor/tensor.hpp"

// The operations of neural networks, on floating-point tensors. Collective and differentiable. A
// result has the type of the first operand unless stated, so weights may be wider than activations.
namespace shardmesh {

/// Along a split dimension only each row's maximum and sum move.
Tensor softmax(const Tensor& x, int dim = -1);
Tensor log_softmax(const Tensor& x, int dim = -1);

/// Over the last dimension. If that is split, two numbers a row move.
Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight = {},
                  const std::optional<Tensor>& bias = {}, double epsilon = 1e-5);
Tensor rms_norm(const Tensor& x, const std::optional<Tensor>& weight = {}, double epsilon = 1e-5);

/// Zeroes each element with probability `rate`, and scales the rest by 1 / (1 - rate). The choice
/// depends on the key and the element's global index alone; fork a new key for each use.
Tensor dropout(const Tensor& x, double rate, RandomKey key);

/// The rows of `table`, [rows, width], that the integers `indices` name: [indices..., width], of
/// `dtype` if given. With the rows split, the result is a pending sum. An index out of range reads
/// nothing, and makes every rank throw at the next tensor operation that communicates.
Tensor embedding(const Tensor& table, const Tensor& indices, std::optional<DType> dtype = {});

enum class LossReduction : std::uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  /// Rows with this target count for nothing. The mean is over all ranks' other rows, and 0 if
  /// there is none.
  Index ignored = -1;
  /// The probability that is spread evenly over all classes.
  double smoothing = 0;
  LossReduction reduction = LossReduction::mean;
};

/// Of `logits`, [..., classes], against the integers `targets`, [...]; f32, or f64 for f64 logits.
/// With the classes split, two numbers a row move. A target out of range is as in `embedding`.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

struct AttentionOptions {
  /// Query i sees only the keys up to i + `query_offset`.
  bool causal = false;
  /// By default the last query stands at the last key, as with a key-value cache.
  std::optional<Index> query_offset;
  /// [batch, keys], where 0 marks padding. A query that sees no key gives zeros.
  std::optional<Tensor> key_mask;
  /// Multiplies the scores; by default 1 / sqrt(depth).
  std::optional<double> scale;
};

/// Scaled dot-product attention. All three and the result are [batch, positions, heads, depth], so
/// they are views of projections. Batch, heads and the queries' positions may stay split.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options = {});

struct ConvolutionOptions {
  Index stride = 1;
  Index dilation = 1;
  /// Zeros before the first position and after the last.
  Index pad_before = 0;
  Index pad_after = 0;
};

/// Cross-correlates `x`, [batch, positions, inputs], with `weight`, [taps, inputs, outputs], giving
/// [batch, positions, outputs]. With the positions split, ranks exchange only their halos.
Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options = {});

}  // namespace shardmesh
