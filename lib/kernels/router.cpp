#include "kernels/router.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "shardmesh/core/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/router.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

// One row of logits, padded with -inf to whole vectors.
template <class Lane>
class PaddedRow {
 public:
  explicit PaddedRow(Index cols)
      : cols_(cols),
        padded_(round_up(cols, lanes())),
        storage_(2 * padded_ * Index{sizeof(Lane)}),
        logits_(storage_.as<Lane>().data()),
        powers_(logits_ + padded_) {
    std::fill(logits_ + cols_, logits_ + padded_, -infinity);
  }

  /// Replaces `row` by its softmax, and returns its log-sum-exp.
  Lane softmax(Lane* row) {
    const Tag d;
    std::copy_n(row, cols_, logits_);
    const auto top = largest();
    auto sums = hn::Zero(d);
    for (Index i = 0; i < padded_; i += lanes()) {
      const auto below = hn::Sub(hn::LoadU(d, logits_ + i), top);
      // Highway's Exp would turn NaN into 0.
      const auto power = hn::IfThenElse(hn::Eq(below, below), hn::Exp(d, below), below);
      hn::StoreU(power, d, powers_ + i);
      sums = hn::Add(sums, power);
    }
    const Lane sum = hn::GetLane(hn::SumOfLanes(d, sums)), inverse = 1 / sum;
    for_each_vector<Lane>(cols_, [=, powers = powers_](auto tag, Index i) HWY_ATTR {
      store(hn::Mul(load(tag, powers + i), hn::Set(tag, inverse)), tag, row + i);
    });
    return hn::GetLane(top) + std::log(sum);
  }

  /// The columns of the largest logits of the last softmax, which must not have been NaN.
  void choose(int choices, std::int32_t* chosen) {
    const Tag d;
    // Leaves -inf to mean "taken".
    for_each_vector<Lane>(cols_, [logits = logits_](auto tag, Index i) HWY_ATTR {
      const auto lowest = hn::Set(tag, std::numeric_limits<Lane>::lowest());
      store(hn::Max(load(tag, logits + i), lowest), tag, logits + i);
    });
    for (int choice = 0; choice < choices; ++choice) {
      const auto top = largest();
      Index col = 0;
      while (hn::AllFalse(d, hn::Eq(hn::LoadU(d, logits_ + col), top))) col += lanes();
      col += hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, logits_ + col), top));
      chosen[choice] = static_cast<std::int32_t>(col);
      logits_[col] = -infinity;
    }
  }

 private:
  using Tag = hn::ScalableTag<Lane>;
  static constexpr Lane infinity = std::numeric_limits<Lane>::infinity();

  static Index lanes() { return static_cast<Index>(hn::Lanes(Tag())); }

  hn::Vec<Tag> largest() const {
    const Tag d;
    auto top = hn::LoadU(d, logits_);
    for (Index i = lanes(); i < padded_; i += lanes())
      top = hn::Max(top, hn::LoadU(d, logits_ + i));
    return hn::MaxOfLanes(d, top);
  }

  Index cols_, padded_;
  Buffer storage_;
  Lane *logits_, *powers_;
};

template <class Lane>
void choose_as(const Matrix& logits, int choices, std::int32_t* chosen, double* log_sums) {
  PaddedRow<Lane> padded(logits.cols);
  for (Index row = 0; row < logits.rows; ++row, chosen += choices) {
    log_sums[row] = padded.softmax(logits.at<Lane>(row, 0));
    if (std::isnan(log_sums[row])) {
      std::iota(chosen, chosen + choices, 0);
    } else {
      padded.choose(choices, chosen);
    }
  }
}

void choose_rows(const Matrix& logits, int choices, std::int32_t* chosen, double* log_sums) {
#if HWY_HAVE_FLOAT64
  if (logits.dtype == DType::f64) return choose_as<double>(logits, choices, chosen, log_sums);
#endif
  choose_as<float>(logits, choices, chosen, log_sums);
}

template <class Lane>
void weigh_as(const ConstMatrix& probabilities, Lane scale, const ConstMatrix& slopes,
              const Index* picks, const double* shifts, const Matrix& gradients) {
  for (Index row = 0; row < gradients.rows; ++row) {
    const Lane *p = probabilities.at<Lane>(row, 0), *slope = slopes.at<Lane>(picks[row], 0);
    Lane* gradient = gradients.at<Lane>(row, 0);
    const auto shift = static_cast<Lane>(shifts[row]);
    for_each_vector<Lane>(gradients.cols, [=](auto d, Index i) HWY_ATTR {
      const auto factor = hn::MulAdd(hn::Set(d, scale), load(d, slope + i), hn::Set(d, shift));
      store(hn::Mul(load(d, p + i), factor), d, gradient + i);
    });
  }
}

void weigh_rows(const ConstMatrix& probabilities, double scale, const ConstMatrix& slopes,
                const Index* picks, const double* shifts, const Matrix& gradients) {
#if HWY_HAVE_FLOAT64
  if (gradients.dtype == DType::f64) {
    return weigh_as(probabilities, scale, slopes, picks, shifts, gradients);
  }
#endif
  weigh_as(probabilities, static_cast<float>(scale), slopes, picks, shifts, gradients);
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(choose_rows);
HWY_EXPORT(weigh_rows);

}  // namespace

void softmax_and_choose(const Matrix& logits, int choices, std::int32_t* chosen, double* log_sums) {
  HWY_DYNAMIC_DISPATCH(choose_rows)(logits, choices, chosen, log_sums);
}

void weigh_by_probabilities(const ConstMatrix& probabilities, double scale,
                            const ConstMatrix& slopes, const Index* picks, const double* shifts,
                            const Matrix& gradients) {
  HWY_DYNAMIC_DISPATCH(weigh_rows)(probabilities, scale, slopes, picks, shifts, gradients);
}

}  // namespace shardmesh::kernels
#endif
