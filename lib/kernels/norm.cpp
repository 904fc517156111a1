#include "shardmesh/kernels/norm.hpp"

#include <cmath>

#include "kernels/staging.hpp"
#include "shardmesh/kernels/reduce.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

// The functions here take a Norm whose weight and bias are dense rows of lanes, and whose
// `split_width` is the length of a whole row even if that is not split.

/// Turns the values of one row into ones of mean 0 and variance 1.
template <class Lane>
struct Standardizer {
  Lane mean;
  Lane factor;

  Standardizer(const Norm& norm, const double* moments) {
    const double share = 1 / static_cast<double>(norm.split_width);
    const double center = norm.centered ? moments[0] * share : 0;
    const double variance = std::max(moments[1] * share - center * center, 0.0);
    mean = static_cast<Lane>(center);
    factor = static_cast<Lane>(1 / std::sqrt(variance + norm.epsilon));
  }
  HWY_INLINE Vector<Lane> operator()(Vector<Lane> x) const {
    return hn::Mul(hn::Sub(x, splat(mean)), splat(factor));
  }
};

// Sums are taken about an estimate of the mean, and moved to the origin only in f64.
HWY_FLATTEN void moments_of_rows(const ConstMatrix& values, double* moments) {
  with_lane_type(lane_for(values.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const auto count = static_cast<double>(values.cols);
    for (Index row = 0; row < values.rows; ++row) {
      const DenseRow<Lane> x(values, row);
      moments[2 * row] = sum_of<Lane>(values.cols, [=](auto at) HWY_ATTR { return x.get(at); }) *
                         static_cast<Lane>(1 / count);
    }
    for (Index row = 0; row < values.rows; ++row) {
      const DenseRow<Lane> x(values, row);
      const double mean = moments[2 * row];
      const auto zero = splat<Lane>(0), center = splat(static_cast<Lane>(mean));
      auto offsets = zero;
      const double squares = sum_of<Lane>(values.cols, [&](auto at) HWY_ATTR {
        const auto offset = at.keep(hn::Sub(x.get(at), center), zero);
        offsets = hn::Add(offsets, offset);
        return hn::Mul(offset, offset);
      });
      const double offset = lane_sum(offsets);
      moments[2 * row] = count * mean + offset;
      moments[2 * row + 1] = squares + mean * (2 * offset + count * mean);
    }
  });
}

HWY_FLATTEN void normalize_rows(const Norm& norm, const ConstMatrix& inputs, const double* moments,
                                const Matrix& outputs) {
  with_lane_type(lane_for(inputs.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> weight(reinterpret_cast<const Lane*>(norm.weight.data));
    const DenseRow<Lane> bias(reinterpret_cast<const Lane*>(norm.bias.data));
    for (Index row = 0; row < inputs.rows; ++row) {
      const Standardizer<Lane> standard(norm, moments + 2 * row);
      const DenseRow<Lane> x(inputs, row), y(outputs, row);
      for_each_place<Lane>(inputs.cols, [=](auto at) HWY_ATTR {
        y.set(at, hn::MulAdd(standard(x.get(at)), weight.get(at), bias.get(at)));
      });
    }
  });
}

HWY_FLATTEN void gradient_sums_of_rows(const Norm& norm, const ConstMatrix& inputs,
                                       const double* moments, const ConstMatrix& gradients,
                                       double* sums) {
  with_lane_type(lane_for(inputs.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> weight(reinterpret_cast<const Lane*>(norm.weight.data));
    for (Index row = 0; row < inputs.rows; ++row) {
      const Standardizer<Lane> standard(norm, moments + 2 * row);
      const DenseRow<Lane> x(inputs, row), gradient(gradients, row);
      auto plain = splat<Lane>(0);
      sums[2 * row + 1] = sum_of<Lane>(inputs.cols, [&](auto at) HWY_ATTR {
        const auto weighted = hn::Mul(gradient.get(at), weight.get(at));
        plain = hn::Add(plain, weighted);
        return hn::Mul(weighted, standard(x.get(at)));
      });
      sums[2 * row] = norm.centered ? lane_sum(plain) : 0;
    }
  });
}

/// `parameter_sums` gets these rows' gradient of the weight, and after it that of the bias.
HWY_FLATTEN void normalize_backward_rows(const Norm& norm, const ConstMatrix& inputs,
                                         const double* moments, const ConstMatrix& gradients,
                                         const double* sums, const Matrix& results, bool add,
                                         std::byte* parameter_sums) {
  with_lane_type(lane_for(inputs.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    auto* const totals = reinterpret_cast<Lane*>(parameter_sums);
    std::fill_n(totals, 2 * inputs.cols, 0);
    const DenseRow<Lane> weight(reinterpret_cast<const Lane*>(norm.weight.data));
    const DenseRow<Lane> weight_sum(totals), bias_sum(totals + inputs.cols);
    const double share = 1 / static_cast<double>(norm.split_width);
    for (Index row = 0; row < inputs.rows; ++row) {
      const Standardizer<Lane> standard(norm, moments + 2 * row);
      const DenseRow<Lane> x(inputs, row), gradient(gradients, row), result(results, row);
      const auto shift = splat(static_cast<Lane>(sums[2 * row] * share));
      const auto slope = splat(static_cast<Lane>(sums[2 * row + 1] * share));
      for_each_place<Lane>(inputs.cols, [=](auto at) HWY_ATTR {
        const auto z = standard(x.get(at)), g = gradient.get(at);
        weight_sum.set(at, hn::MulAdd(g, z, weight_sum.get(at)));
        bias_sum.set(at, hn::Add(g, bias_sum.get(at)));
        const auto free = hn::MulSub(g, weight.get(at), hn::MulAdd(z, slope, shift));
        const auto earlier = add ? result.get(at) : splat<Lane>(0);
        result.set(at, hn::MulAdd(free, splat(standard.factor), earlier));
      });
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(moments_of_rows);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(gradient_sums_of_rows);
HWY_EXPORT(normalize_backward_rows);

/// A Norm in the form that the vector code takes.
class DenseNorm : public Norm {
 public:
  DenseNorm(const Norm& norm, const ConstMatrix& x)
      : Norm(norm), storage_(2 * x.cols * size_of(lane_for(x.dtype))) {
    const View both(storage_.data(), lane_for(x.dtype), 2 * x.cols);
    weight = dense("the weight", norm.weight, 1, both.part({0, x.cols}));
    bias = dense("the bias", norm.bias, 0, both.part({x.cols, 2 * x.cols}));
    if (split_width == 0) split_width = x.cols;
  }

 private:
  static ConstView dense(std::string_view what, const ConstView& given, double absent,
                         const View& room) {
    if (given.size() == 0) {
      fill(room, absent);
      return room;
    }
    require_shape("norm", what, given.shape, room.shape);
    if (given.dtype == room.dtype && given.contiguous()) return given;
    copy(given, room);
    return room;
  }

  Buffer storage_;
};

void require_two_a_row(std::string_view what, std::span<const double> values,
                       const ConstMatrix& x) {
  require_shape("norm", what, {std::ssize(values)}, {2 * x.rows});
}

}  // namespace

void row_moments(const ConstMatrix& x, std::span<double> moments) {
  require_floating("norm", x.dtype);
  require_two_a_row("the moments", moments, x);
  if (x.empty()) return fill(moments, 0);
  const auto kernel = HWY_DYNAMIC_DISPATCH(moments_of_rows);
  parallel_rows(x, [&](Range rows) {
    kernel(StagedInput(x.row_block(rows), lane_for(x.dtype)), &moments[2 * rows.begin]);
  });
}

void normalize(const Norm& norm, const ConstMatrix& x, std::span<double> moments, const Matrix& y) {
  require_alike("norm", {x, y});
  require_two_a_row("the moments", moments, x);
  if (x.empty()) return;
  const DenseNorm dense(norm, x);
  const DType lane = lane_for(x.dtype);
  const auto measure = HWY_DYNAMIC_DISPATCH(moments_of_rows);
  const auto kernel = HWY_DYNAMIC_DISPATCH(normalize_rows);
  parallel_rows(x, [&](Range rows) {
    const StagedInput inputs(x.row_block(rows), lane);
    if (norm.split_width == 0) measure(inputs, &moments[2 * rows.begin]);
    kernel(dense, inputs, &moments[2 * rows.begin], StagedOutput(y.row_block(rows), lane));
  });
}

void norm_gradient_sums(const Norm& norm, const ConstMatrix& x, std::span<const double> moments,
                        const ConstMatrix& y_gradient, std::span<double> sums) {
  require_alike("norm", {x, y_gradient});
  require_two_a_row("the moments", moments, x);
  require_two_a_row("the sums", sums, x);
  if (x.empty()) return fill(sums, 0);
  const DenseNorm dense(norm, x);
  const DType lane = lane_for(x.dtype);
  const auto kernel = HWY_DYNAMIC_DISPATCH(gradient_sums_of_rows);
  parallel_rows(x, [&](Range rows) {
    kernel(dense, StagedInput(x.row_block(rows), lane), &moments[2 * rows.begin],
           StagedInput(y_gradient.row_block(rows), lane), &sums[2 * rows.begin]);
  });
}

void normalize_backward(const Norm& norm, const ConstMatrix& x, std::span<const double> moments,
                        const ConstMatrix& y_gradient, const NormGradients& gradients,
                        std::span<const double> sums) {
  require_alike("norm", {x, y_gradient, gradients.x});
  require_two_a_row("the moments", moments, x);
  if (norm.split_width != 0) require_two_a_row("the sums", sums, x);
  if (x.cols == 0) return;
  const DenseNorm dense(norm, x);
  const DType lane = lane_for(x.dtype);
  const Index height = std::max<Index>(16, task_elements / x.cols);
  const Index tasks = ceil_div(x.rows, height);
  const Buffer storage(tasks * 2 * x.cols * size_of(lane));
  const Matrix partials = storage.matrix(lane, tasks, 2 * x.cols);
  const Buffer own_sums(norm.split_width == 0 ? 2 * x.rows * size_of(DType::f64) : 0);
  if (norm.split_width == 0) sums = own_sums.as<double>();
  const auto measure = HWY_DYNAMIC_DISPATCH(gradient_sums_of_rows);
  const auto kernel = HWY_DYNAMIC_DISPATCH(normalize_backward_rows);
  parallel_ranges(x.rows, height, [&](Range rows) {
    const StagedInput inputs(x.row_block(rows), lane), incoming(y_gradient.row_block(rows), lane);
    const Index at = 2 * rows.begin;
    if (norm.split_width == 0) {
      measure(dense, inputs, &moments[at], incoming, &own_sums.as<double>()[at]);
    }
    kernel(dense, inputs, &moments[at], incoming, &sums[at],
           StagedOutput(gradients.x.row_block(rows), lane, gradients.add_to_x), gradients.add_to_x,
           partials.at(rows.begin / height, 0));
  });
  Range cols{0, x.cols};
  for (const View& gradient : {gradients.weight, gradients.bias}) {
    if (gradient.size() != 0) {
      require_shape("norm", "a parameter's gradient", gradient.shape, {x.cols});
      reduce(Combine::sum, partials.col_block(cols), as_row(gradient));
    }
    cols = {x.cols, 2 * x.cols};
  }
}

}  // namespace shardmesh::kernels
#endif
