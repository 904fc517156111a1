#pragma once

#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// One step of Adam with decoupled weight decay.
struct AdamWStep {
  Index number = 1;  ///< Counted from 1, for the bias corrections.
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double gradient_scale = 1;  ///< Multiplies the gradient as it is read, as for clipping.
};

/// Updates `weights` and both moments, and writes the new weights to `rounded` too unless that is
/// empty, all in one pass. The views have one shape, and any strides and floating-point types;
/// otherwise it throws. Arithmetic is in f64 if `weights` is f64, and otherwise in f32.
void adamw(const AdamWStep& step, const ConstView& gradient, const View& weights,
           const View& first_moment, const View& second_moment, const View& rounded = {});

}  // namespace shardmesh::kernels
