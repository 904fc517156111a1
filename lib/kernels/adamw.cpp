#include "shardmesh/kernels/adamw.hpp"

#include <cmath>

#include "kernels/joint_axes.hpp"
#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/adamw.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

HWY_FLATTEN void adamw_rows(const AdamWStep& step, const ConstMatrix& gradients,
                            const Matrix& weights, const Matrix& firsts, const Matrix& seconds,
                            const Matrix& copies) {
  with_lane_type(lane_for(weights.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const auto constant = [](double value) HWY_ATTR { return splat(static_cast<Lane>(value)); };
    const auto number = static_cast<double>(step.number);
    const double root_correction = std::sqrt(1 - std::pow(step.beta2, number));
    const auto rate = constant(step.rate * root_correction / (1 - std::pow(step.beta1, number)));
    const auto epsilon = constant(step.epsilon * root_correction);
    const auto kept = constant(1 - step.rate * step.weight_decay);
    const auto beta1 = constant(step.beta1), rest1 = constant(1 - step.beta1);
    const auto beta2 = constant(step.beta2), rest2 = constant(1 - step.beta2);
    const auto scale = constant(step.gradient_scale);
    // The moments of a weight that gets no gradient would otherwise decay to slow subnormals.
    const auto flushed = [tiny = constant(1e-30)](Vector<Lane> x)
                             HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), tiny), x); };
    const bool copied = copies.data != weights.data;
    for (Index row = 0; row < weights.rows; ++row) {
      const DenseRow<Lane> gradient(gradients, row), weight(weights, row), copy(copies, row);
      const DenseRow<Lane> first(firsts, row), second(seconds, row);
      for_each_place<Lane>(weights.cols, [&](auto at) HWY_ATTR {
        const auto g = hn::Mul(gradient.get(at), scale);
        const auto m = flushed(hn::MulAdd(beta1, first.get(at), hn::Mul(rest1, g)));
        const auto v = flushed(hn::MulAdd(beta2, second.get(at), hn::Mul(hn::Mul(rest2, g), g)));
        const auto direction = hn::Div(m, hn::Add(hn::Sqrt(v), epsilon));
        const auto updated = hn::NegMulAdd(rate, direction, hn::Mul(kept, weight.get(at)));
        first.set(at, m);
        second.set(at, v);
        weight.set(at, updated);
        if (copied) copy.set(at, updated);
      });
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {

HWY_EXPORT(adamw_rows);

void adamw(const AdamWStep& step, const ConstView& gradient, const View& weights,
           const View& first_moment, const View& second_moment, const View& rounded) {
  const bool copied = rounded.size() != 0;
  const View& copy = copied ? rounded : weights;
  for (const ConstView& view :
       std::initializer_list<ConstView>{gradient, weights, first_moment, second_moment, copy}) {
    require_shape("adamw", "an operand", view.shape, weights.shape);
    require_floating("adamw", view.dtype);
  }
  if (weights.size() == 0) return;
  const JointAxes<5> axes(weights.shape,
                          {&weights.strides, &gradient.strides, &first_moment.strides,
                           &second_moment.strides, &copy.strides});
  const Index width = std::min(axes[0].size, task_elements);
  const DType lane = lane_for(weights.dtype);
  axes.for_each_block(task_elements / width, width, [&](const JointAxes<5>::Block& block) {
    const StagedInput gradients(axes.matrix(block, 1, gradient), lane);
    const StagedOutput updated(axes.matrix(block, 0, weights), lane, /*also_read=*/true);
    const StagedOutput firsts(axes.matrix(block, 2, first_moment), lane, /*also_read=*/true);
    const StagedOutput seconds(axes.matrix(block, 3, second_moment), lane, /*also_read=*/true);
    const StagedOutput copies(copied ? axes.matrix(block, 4, copy) : Matrix(updated), lane);
    HWY_DYNAMIC_DISPATCH(adamw_rows)(step, gradients, updated, firsts, seconds, copies);
  });
}

}  // namespace shardmesh::kernels
#endif
