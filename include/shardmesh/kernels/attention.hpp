#pragma once

#include <optional>

#include "shardmesh/core/view.hpp"

// Scaled dot-product attention, a tile of scores at a time. Views have any strides and
// floating-point types, so heads can be views of a fused projection or of a key-value cache; sizes
// that do not match throw. Products take their factors in the type of `queries`.
namespace shardmesh::kernels {

struct Attention {
  ConstView queries;  ///< [batch, heads, queries, depth]
  ConstView keys;     ///< [batch, heads, keys, depth]
  ConstView values;   ///< [batch, heads, keys, value depth]
  /// Multiplies the scores; by default 1 / sqrt(depth).
  std::optional<double> scale;
  /// Query `i` sees only the keys up to `i + query_offset`.
  bool causal = false;
  /// The position of the first query among the keys. It may be negative.
  Index query_offset = 0;
  /// [batch, keys] of any type, where 0 marks padding that no query sees; or empty for none.
  ConstView key_mask;
};

/// Writes `output`, [batch, heads, queries, value depth], and `log_sums`, [batch, heads, queries],
/// unless that is empty: each query's log(sum(exp(scores))), which the backward pass needs in f32
/// or f64. A query that sees no key gives zeros, and minus infinity.
void attend(const Attention& attention, const View& output, const View& log_sums = {});

/// Each has the shape of its input. They are replaced, and must not overlap anything.
struct AttentionGradients {
  View queries;
  View keys;
  View values;
};

/// `output` and `log_sums` are as `attend` wrote them.
void attend_backward(const Attention& attention, const ConstView& output, const ConstView& log_sums,
                     const ConstView& output_gradient, const AttentionGradients& gradients);

}  // namespace shardmesh::kernels
