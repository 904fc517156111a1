#include "kernels/attention_rows.hpp"

#include <algorithm>

#include "kernels/prefetch.hpp"
#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class Lane>
HWY_INLINE void weigh_scores_as(const ConstMatrix scores, Lane scale, const Lane* biases,
                                Index count, Index first_seen, const RunningSoftmax& state,
                                const Matrix weights) {
  auto* const largest = reinterpret_cast<Lane*>(state.largest);
  auto* const sum = reinterpret_cast<Lane*>(state.sum);
  auto* const correction = reinterpret_cast<Lane*>(state.correction);
  const DenseRow<Lane> bias(biases);
  const auto least = splat(-infinity<Lane>), zero = splat<Lane>(0), factor = splat(scale);
  const auto seen = [=](Index row) { return std::clamp<Index>(first_seen + row, 0, count); };

  // Each stage runs over all rows, so that the slow steps across lanes of several rows overlap.
  for (Index row = 0; row < scores.rows; ++row) {
    const DenseRow<Lane> x(scores.at<Lane>(row, 0));
    auto top = splat(largest[row]);
    for_each_place<Lane>(seen(row), [&](auto at) HWY_ATTR {
      top = hn::Max(top, at.keep(hn::MulAdd(x.get(at), factor, bias.get(at)), least));
    });
    correction[row] = lane_max(top);
  }
  const DenseRow<Lane> tops(largest), sums(sum), corrections(correction);
  for_each_place<Lane>(scores.rows, [=](auto at) HWY_ATTR {
    const auto top = corrections.get(at);
    const auto shrink = quick_exp(hn::Sub(tops.get(at), top));
    tops.set(at, top);
    corrections.set(at, shrink);
    sums.set(at, hn::Mul(sums.get(at), shrink));
  });
  for (Index row = 0; row < scores.rows; ++row) {
    const DenseRow<Lane> x(scores.at<Lane>(row, 0)), out(weights, row);
    const auto top = splat(largest[row]);
    auto total = zero;
    for_each_place<Lane>(seen(row), [&](auto at) HWY_ATTR {
      const auto score = hn::MulAdd(x.get(at), factor, bias.get(at));
      const auto weight = at.keep(quick_exp(hn::Sub(score, top)), zero);
      total = hn::Add(total, weight);
      out.set(Whole{at.index}, weight);
    });
    const auto lanes = static_cast<Index>(hn::Lanes(hn::ScalableTag<Lane>()));
    for (Index col = (seen(row) + lanes - 1) / lanes * lanes; col < weights.cols; col += lanes) {
      out.set(Whole{col}, zero);
    }
    sum[row] += lane_sum(total);
  }
}

HWY_FLATTEN void weigh_rows(const ConstMatrix& scores, double scale, const std::byte* bias,
                            Index count, Index first_seen, const RunningSoftmax& state,
                            const Matrix& weights) {
  with_lane_type(scores.dtype, [&]<class Lane>(Lane) HWY_ATTR {
    weigh_scores_as(scores, static_cast<Lane>(scale), reinterpret_cast<const Lane*>(bias), count,
                    first_seen, state, weights);
  });
}

HWY_FLATTEN void weigh_rows_backward(const TransposedTiles& tiles, double scale,
                                     const std::byte* bias, Index first_seer,
                                     const std::byte* log_sums, const std::byte* offsets) {
  with_lane_type(tiles.scores.dtype, [&]<class Lane>(Lane) HWY_ATTR {
    const hn::ScalableTag<Lane> d;
    const auto lanes = static_cast<Index>(hn::Lanes(d));
    const Index cols = tiles.scores.cols;
    const auto factor = splat(static_cast<Lane>(scale));
    const DenseRow<Lane> log_sum(reinterpret_cast<const Lane*>(log_sums));
    const DenseRow<Lane> offset(reinterpret_cast<const Lane*>(offsets));
    for (Index row = 0; row < tiles.scores.rows; ++row) {
      const DenseRow<Lane> x(tiles.scores.at<Lane>(row, 0));
      const DenseRow<Lane> incoming(tiles.weight_gradients.at<Lane>(row, 0));
      const DenseRow<Lane> weights(tiles.weights, row), outgoing(tiles.score_gradients, row);
      const auto put = [=](Whole at, Vector<Lane> weight) HWY_ATTR {
        weights.set(at, weight);
        outgoing.set(at, hn::Mul(weight, hn::Sub(incoming.get(at), offset.get(at))));
      };
      const auto weigh = [=](Whole at) HWY_ATTR {
        return quick_exp(hn::MulSub(x.get(at), factor, log_sum.get(at)));
      };
      const bool hidden = reinterpret_cast<const Lane*>(bias)[row] != 0;
      const Index first = hidden ? cols : std::clamp<Index>(first_seer + row, 0, cols);
      Index col = 0;
      for (; col + lanes <= first; col += lanes) {
        weights.set(Whole{col}, hn::Zero(d));
        outgoing.set(Whole{col}, hn::Zero(d));
      }
      if (col < first) {
        put({col}, hn::IfThenZeroElse(hn::FirstN(d, first - col), weigh({col})));
        col += lanes;
      }
      for (; col < cols; col += lanes) put({col}, weigh({col}));
    }
  });
}

HWY_FLATTEN void scale_each_row(const ConstMatrix& from, const std::byte* factors,
                                const Matrix& to) {
  with_lane_type(from.dtype, [&]<class Lane>(Lane) HWY_ATTR {
    for (Index row = 0; row < from.rows; ++row) {
      prefetch_row(to, row + 2 * prefetch_distance);
      const DenseRow<Lane> x(from.at<Lane>(row, 0)), y(to, row);
      const auto factor = splat(reinterpret_cast<const Lane*>(factors)[row]);
      for_each_place<Lane>(from.cols,
                           [=](auto at) HWY_ATTR { y.set(at, hn::Mul(x.get(at), factor)); });
    }
  });
}

HWY_FLATTEN void dot_each_row(const ConstMatrix& a, const ConstMatrix& b, std::byte* dots) {
  with_lane_type(lane_for(a.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    for (Index row = 0; row < a.rows; ++row) {
      prefetch_row(a, row + 2 * prefetch_distance);
      const DenseRow<Lane> x(a, row), y(b, row);
      auto sum = splat<Lane>(0);
      for_each_place<Lane>(a.cols,
                           [&](auto at) HWY_ATTR { sum = hn::MulAdd(x.get(at), y.get(at), sum); });
      reinterpret_cast<Lane*>(dots)[row] = lane_sum(sum);
    }
  });
}

HWY_FLATTEN void add_each_row(const ConstMatrix& values, const std::byte* weights, std::byte* sum) {
  with_lane_type(lane_for(values.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> total(reinterpret_cast<Lane*>(sum));
    for (Index row = 0; row < values.rows; ++row) {
      prefetch_row(values, row + 2 * prefetch_distance);
      const DenseRow<Lane> x(values, row);
      const auto weight = splat(reinterpret_cast<const Lane*>(weights)[row]);
      for_each_place<Lane>(values.cols, [=](auto at) HWY_ATTR {
        total.set(at, hn::MulAdd(x.get(at), weight, total.get(at)));
      });
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {

HWY_EXPORT(weigh_rows);
HWY_EXPORT(weigh_rows_backward);
HWY_EXPORT(scale_each_row);
HWY_EXPORT(dot_each_row);
HWY_EXPORT(add_each_row);

void weigh_scores(const ConstMatrix& scores, double scale, const std::byte* bias, Index count,
                  Index first_seen, const RunningSoftmax& state, const Matrix& weights) {
  HWY_DYNAMIC_DISPATCH(weigh_rows)(scores, scale, bias, count, first_seen, state, weights);
}

void weigh_scores_backward(const TransposedTiles& tiles, double scale, const std::byte* bias,
                           Index first_seer, const std::byte* log_sums, const std::byte* offsets) {
  HWY_DYNAMIC_DISPATCH(weigh_rows_backward)(tiles, scale, bias, first_seer, log_sums, offsets);
}

void scale_rows(const ConstMatrix& from, const std::byte* factors, const Matrix& to) {
  HWY_DYNAMIC_DISPATCH(scale_each_row)(from, factors, to);
}

void row_dots(const ConstMatrix& a, const ConstMatrix& b, std::byte* dots) {
  HWY_DYNAMIC_DISPATCH(dot_each_row)(a, b, dots);
}

void add_weighted_rows(const ConstMatrix& values, const std::byte* weights, std::byte* sum) {
  HWY_DYNAMIC_DISPATCH(add_each_row)(values, weights, sum);
}

}  // namespace shardmesh::kernels
#endif
