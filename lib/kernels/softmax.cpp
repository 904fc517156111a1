#include "shardmesh/kernels/softmax.hpp"

#include <cmath>

#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class Lane>
HWY_INLINE void softmax_row(DenseRow<Lane> x, DenseRow<Lane> terms, DenseRow<Lane> y, Index count) {
  const auto largest = splat(largest_of(x, count));
  const Lane sum = sum_of<Lane>(count, [=](auto at) HWY_ATTR {
    const auto term = quick_exp(hn::Sub(x.get(at), largest));
    terms.set(at, term);
    return term;
  });
  const auto factor = splat(1 / sum);
  for_each_place<Lane>(count, [=](auto at) HWY_ATTR { y.set(at, hn::Mul(terms.get(at), factor)); });
}

template <class Lane>
HWY_INLINE void log_softmax_row(DenseRow<Lane> x, DenseRow<Lane> y, Index count) {
  const auto largest = splat(largest_of(x, count));
  const auto log_sum = splat(std::log(sum_of<Lane>(
      count, [=](auto at) HWY_ATTR { return quick_exp(hn::Sub(x.get(at), largest)); })));
  for_each_place<Lane>(
      count, [=](auto at) HWY_ATTR { y.set(at, hn::Sub(hn::Sub(x.get(at), largest), log_sum)); });
}

HWY_FLATTEN void softmax_rows(bool logarithmic, const ConstMatrix& x, const Matrix& y) {
  with_lane_type(lane_for(x.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const Buffer terms(logarithmic ? 0 : x.cols * sizeof(Lane));
    for (Index row = 0; row < x.rows; ++row) {
      if (logarithmic) {
        log_softmax_row<Lane>({x, row}, {y, row}, x.cols);
      } else {
        softmax_row<Lane>({x, row}, terms.as<Lane>().data(), {y, row}, x.cols);
      }
    }
  });
}

HWY_FLATTEN void softmax_backward_rows(bool logarithmic, const ConstMatrix& outputs,
                                       const ConstMatrix& gradients, const Matrix& results) {
  with_lane_type(lane_for(outputs.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    for (Index row = 0; row < outputs.rows; ++row) {
      const DenseRow<Lane> y(outputs, row), gradient(gradients, row), result(results, row);
      const auto sum = splat(sum_of<Lane>(outputs.cols, [=](auto at) HWY_ATTR {
        return logarithmic ? gradient.get(at) : hn::Mul(gradient.get(at), y.get(at));
      }));
      for_each_place<Lane>(outputs.cols, [=](auto at) HWY_ATTR {
        result.set(at, logarithmic ? hn::NegMulAdd(quick_exp(y.get(at)), sum, gradient.get(at))
                                   : hn::Mul(y.get(at), hn::Sub(gradient.get(at), sum)));
      });
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(softmax_backward_rows);

void forward(bool logarithmic, const ConstMatrix& x, const Matrix& y) {
  require_alike("softmax", {x, y});
  if (x.empty()) return;
  const DType lane = lane_for(x.dtype);
  const auto kernel = HWY_DYNAMIC_DISPATCH(softmax_rows);
  parallel_rows(x, [&](Range rows) {
    kernel(logarithmic, StagedInput(x.row_block(rows), lane),
           StagedOutput(y.row_block(rows), lane));
  });
}

void backward(bool logarithmic, const ConstMatrix& y, const ConstMatrix& y_gradient,
              const Matrix& x_gradient) {
  require_alike("softmax", {y, y_gradient, x_gradient});
  if (y.empty()) return;
  const DType lane = lane_for(y.dtype);
  const auto kernel = HWY_DYNAMIC_DISPATCH(softmax_backward_rows);
  parallel_rows(y, [&](Range rows) {
    kernel(logarithmic, StagedInput(y.row_block(rows), lane),
           StagedInput(y_gradient.row_block(rows), lane),
           StagedOutput(x_gradient.row_block(rows), lane));
  });
}

}  // namespace

void softmax(const ConstMatrix& x, const Matrix& y) { forward(/*logarithmic=*/false, x, y); }

void softmax_backward(const ConstMatrix& y, const ConstMatrix& y_gradient,
                      const Matrix& x_gradient) {
  backward(/*logarithmic=*/false, y, y_gradient, x_gradient);
}

void log_softmax(const ConstMatrix& x, const Matrix& y) { forward(/*logarithmic=*/true, x, y); }

void log_softmax_backward(const ConstMatrix& y, const ConstMatrix& y_gradient,
                          const Matrix& x_gradient) {
  backward(/*logarithmic=*/true, y, y_gradient, x_gradient);
}

}  // namespace shardmesh::kernels
#endif
