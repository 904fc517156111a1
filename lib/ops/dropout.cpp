#include "shardmesh/kernels/dropout.hpp"

#include "ops/tiles.hpp"
#include "shardmesh/ops/layers.hpp"
#include "tensor/recording.hpp"

namespace shardmesh {

Tensor dropout(const Tensor& x, double rate, RandomKey key) {
  require_floating("dropout", x);
  if (!(rate >= 0 && rate <= 1)) refuse("dropout", {x}, "the rate must lie between 0 and 1");
  if (rate == 0) return autograd::unchanged(x);
  Call call(elementwise_rule("dropout", x, Linearity::each), {x});
  const Tensor y = call.result(x.dtype());
  const kernels::Dropout choice{rate, key, x.shape(), y.box().origin};
  kernels::drop(choice, call.input().tile(), y.mutable_tile());
  return call.finish(y, [choice](Backward& backward) {
    const Tensor term = backward.fresh_or(0, backward.gradient());
    kernels::drop(choice, backward.gradient().tile(), term.mutable_tile());
  });
}

}  // namespace shardmesh
