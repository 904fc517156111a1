#pragma once

#include "shardmesh/nn/optimizer.hpp"

namespace shardmesh::nn {

/// What all parameters' updates in one step share.
struct Update {
  Index number = 1;
  double rate = 0;
  double weight_decay = 0;
  double gradient_scale = 1;
};

/// Zeros: the mean squares of the rows and of the columns, or of each element of a vector.
NamedTensors adafactor_moments(const Tensor& master);

/// `gradient` is split as `master`. Collective.
void adafactor(const Adafactor& method, const Update& update, const Tensor& gradient,
               const Tensor& master, const NamedTensors& moments);

}  // namespace shardmesh::nn
