#pragma once

#include <optional>

#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh::nn {

/// `linear` for activations, [batch, positions, inputs], that are split along their features before
/// and after, as `result` says. `weight` is [inputs, outputs], or the reverse if `transposed`.
///
/// If it is split along one dimension, by the axis of the features, this is 1D tensor parallelism,
/// which moves half of what three separate GeMMs would: a gathered input is kept for the backward
/// pass, and partial sums travel in the activations' type. Any other weight goes to `linear`.
Tensor feature_product(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                       bool transposed, const Layout& result);

}  // namespace shardmesh::nn
