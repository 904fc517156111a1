#pragma once

#include <optional>

#include "shardmesh/moe/layer.hpp"
#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh {

struct ExpertParameters {
  Tensor router;  ///< [width, experts]
  Tensor in;      ///< [experts, width, hidden], or twice that for `swiglu`.
  Tensor out;     ///< [experts, hidden, width]
};

struct ExpertResults {
  Tensor output;  ///< Of the tokens' type, shape and splits.
  /// The router's losses, as scalars in f32, or f64 for f64 tokens. Add them to the model's loss.
  Tensor balance_loss;
  Tensor z_loss;
  moe::Load load;
};

/// GShard's layer on `tokens`, [..., width], in row-major order. The experts stay on the axes that
/// split the first dimension of `weights.in`. Those axes, and all that split the tokens in any way,
/// share the tokens. `mask`, [...], has 0 for padding. Collective and differentiable.
ExpertResults mixture_of_experts(const Tensor& tokens, const ExpertParameters& weights,
                                 const moe::Mode& mode, const moe::LayerOptions& options = {},
                                 const std::optional<Tensor>& mask = {});

}  // namespace shardmesh
