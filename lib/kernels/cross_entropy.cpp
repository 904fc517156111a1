#include "shardmesh/kernels/cross_entropy.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

/// Writes log(sum(exp(x))) of a matrix of one row and, if `with_sum`, the sum of x after it.
HWY_FLATTEN void measure_logits(const ConstMatrix& logits, bool with_sum, double* results) {
  with_lane_type(lane_for(logits.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> x(logits, 0);
    const Lane largest = std::max(largest_of(x, logits.cols), std::numeric_limits<Lane>::lowest());
    const double sum = sum_of<Lane>(logits.cols, [=](auto at) HWY_ATTR {
      return quick_exp(hn::Sub(x.get(at), splat(largest)));
    });
    results[0] = largest + std::log(sum);
    if (with_sum)
      results[1] = sum_of<Lane>(logits.cols, [=](auto at) HWY_ATTR { return x.get(at); });
  });
}

/// `gradient = factor * (exp(x - log_sum) - floor)`, for matrices of one row.
HWY_FLATTEN void scaled_probabilities(const ConstMatrix& logits, double log_sum, double floor,
                                      double factor, const Matrix& gradient) {
  with_lane_type(lane_for(logits.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> x(logits, 0), out(gradient, 0);
    const auto rounded = static_cast<Lane>(log_sum);
    const auto shift = splat(rounded), offset = splat(static_cast<Lane>(factor * floor));
    const auto scale = splat(static_cast<Lane>(factor * std::exp(rounded - log_sum)));
    for_each_place<Lane>(logits.cols, [=](auto at) HWY_ATTR {
      out.set(at, hn::MulSub(quick_exp(hn::Sub(x.get(at), shift)), scale, offset));
    });
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(measure_logits);
HWY_EXPORT(scaled_probabilities);

constexpr std::string_view name = "cross_entropy";

class Targets {
 public:
  Targets(const CrossEntropy& loss, Index rows)
      : loss_(loss), storage_(read_indices(name, loss.targets)) {
    require_shape(name, "the targets", {loss.targets.size()}, {rows});
    if (!(loss.smoothing >= 0 && loss.smoothing <= 1)) {
      fail("{}: smoothing must be from 0 to 1, not {}", name, loss.smoothing);
    }
  }

  Index operator[](Index row) const { return storage_.as<Index>()[row]; }
  bool counts(Index row) const {
    return (*this)[row] != loss_.ignored && Range{0, loss_.classes}.contains((*this)[row]);
  }
  /// The column of a row's target, which may lie outside the logits that are held.
  Index column(Index row) const { return (*this)[row] - loss_.first_class; }

 private:
  const CrossEntropy& loss_;
  Buffer storage_;
};

}  // namespace

std::optional<Index> cross_entropy_partials(const CrossEntropy& loss, const ConstMatrix& logits,
                                            std::span<double> partials) {
  require_floating(name, logits.dtype);
  require_shape(name, "the partials", {std::ssize(partials)}, {2 * logits.rows});
  const Targets targets(loss, logits.rows);
  const auto kernel = HWY_DYNAMIC_DISPATCH(measure_logits);
  parallel_rows(logits, [&](Range rows) {
    const StagedInput block(logits.row_block(rows), lane_for(logits.dtype));
    for (Index row = rows.begin; row < rows.end; ++row) {
      double* const result = &partials[2 * row];
      result[0] = -INFINITY;
      result[1] = 0;
      if (!targets.counts(row) || logits.cols == 0) continue;
      kernel(block.row_block({row - rows.begin, row - rows.begin + 1}), loss.smoothing > 0, result);
      result[1] *= loss.smoothing / static_cast<double>(loss.classes);
      if (Range{0, logits.cols}.contains(targets.column(row))) {
        result[1] +=
            (1 - loss.smoothing) * read_element(logits.at(row, targets.column(row)), logits.dtype);
      }
    }
  });
  for (Index row = 0; row < logits.rows; ++row) {
    if (!targets.counts(row) && targets[row] != loss.ignored) return targets[row];
  }
  return std::nullopt;
}

Index cross_entropy_losses(const CrossEntropy& loss, std::span<const double> partials,
                           std::span<double> log_sums, const View& losses) {
  const Index rows = std::ssize(log_sums);
  const Targets targets(loss, rows);
  require_shape(name, "the losses", {losses.size()}, {rows});
  if (rows == 0) return 0;
  const Index holders = std::max<Index>(1, std::ssize(partials) / (2 * rows));
  require_shape(name, "the partials", {std::ssize(partials)}, {holders * 2 * rows});
  const Buffer storage(rows * size_of(DType::f64));
  Index counted = 0;
  for (Index row = 0; row < rows; ++row) {
    double& value = storage.as<double>()[row];
    value = log_sums[row] = 0;
    if (!targets.counts(row)) continue;
    ++counted;
    const auto partial = [&](Index holder) { return &partials[2 * (holder * rows + row)]; };
    double largest = partial(0)[0], sum = 0, expected = 0;
    for (Index holder = 1; holder < holders; ++holder) {
      largest = std::max(largest, partial(holder)[0]);
    }
    for (Index holder = 0; holder < holders; ++holder) {
      sum += std::exp(partial(holder)[0] - largest);
      expected += partial(holder)[1];
    }
    log_sums[row] = largest + std::log(sum);
    value = log_sums[row] - expected;
  }
  copy({storage.data(), DType::f64, losses.shape, row_major_strides(losses.shape)}, losses);
  return counted;
}

void cross_entropy_backward(const CrossEntropy& loss, const ConstMatrix& logits,
                            std::span<const double> log_sums, const ConstView& loss_gradient,
                            double factor, const Matrix& logit_gradient) {
  require_alike(name, {logits, logit_gradient});
  require_shape(name, "the log sums", {std::ssize(log_sums)}, {logits.rows});
  require_shape(name, "the loss's gradient", {loss_gradient.size()}, {logits.rows});
  const Targets targets(loss, logits.rows);
  if (logits.empty()) return;
  const Buffer factors(logits.rows * size_of(DType::f64));
  axpby(factor, loss_gradient, 0,
        {factors.data(), DType::f64, loss_gradient.shape, row_major_strides(loss_gradient.shape)});
  const DType lane = lane_for(logits.dtype);
  const double floor = loss.smoothing / static_cast<double>(loss.classes);
  const auto kernel = HWY_DYNAMIC_DISPATCH(scaled_probabilities);
  parallel_rows(logits, [&](Range rows) {
    const StagedInput inputs(logits.row_block(rows), lane);
    const StagedOutput outputs(logit_gradient.row_block(rows), lane);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Range one{row - rows.begin, row - rows.begin + 1};
      if (!targets.counts(row)) {
        std::memset(outputs.at(one.begin, 0), 0, outputs.cols * size_of(outputs.dtype));
        continue;
      }
      // The target's entry is a difference of near equals, so it is rounded only once.
      const Index col = targets.column(row);
      const bool held = Range{0, logits.cols}.contains(col);
      const double logit = held ? read_element(inputs.at(one.begin, col), inputs.dtype) : 0;
      const double scale = factors.as<double>()[row];
      kernel(inputs.row_block(one), log_sums[row], floor, scale, outputs.row_block(one));
      if (!held) continue;
      const double entry = scale * (std::exp(logit - log_sums[row]) - floor - 1 + loss.smoothing);
      update_matrix(row_major(&entry, 1, 1), outputs.block(one, {col, col + 1}));
    }
  });
}

}  // namespace shardmesh::kernels
#endif
