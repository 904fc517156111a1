#include "shardmesh/kernels/reduce.hpp"

#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "kernels/joint_axes.hpp"
#include "kernels/staging.hpp"
#include "shardmesh/kernels/elementwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

// Each function here takes `how`, which for `replace` means summing squares.
template <class V>
HWY_INLINE V join(Combine how, V total, V x) {
  switch (how) {
    case Combine::sum: return hn::Add(total, x);
    case Combine::max: return keep_nan(total, hn::IfThenElse(hn::Gt(total, x), total, x));
    case Combine::min: return keep_nan(total, hn::IfThenElse(hn::Lt(total, x), total, x));
    case Combine::replace: break;
  }
  return hn::MulAdd(x, x, total);
}

template <class Lane>
HWY_INLINE Vector<Lane> identity(Combine how) {
  return splat<Lane>(how == Combine::max   ? -infinity<Lane>
                     : how == Combine::min ? infinity<Lane>
                                           : 0);
}

template <class Lane>
HWY_INLINE Lane fold_row(Combine how, DenseRow<Lane> row, Index count) {
  if (how == Combine::sum) {
    return sum_of<Lane>(count, [=](auto at) HWY_ATTR { return row.get(at); });
  }
  if (how == Combine::replace) {
    return sum_of<Lane>(count, [=](auto at) HWY_ATTR { return hn::Mul(row.get(at), row.get(at)); });
  }
  const auto sign = splat<Lane>(how == Combine::max ? 1 : -1), least = splat(-infinity<Lane>);
  auto largest = least, nans = splat<Lane>(0);
  for_each_place<Lane>(count, [&](auto at) HWY_ATTR {
    const auto x = at.keep(hn::Mul(sign, row.get(at)), least);
    largest = hn::Max(largest, x);
    nans = hn::Or(nans, hn::IfThenZeroElse(hn::Eq(x, x), x));
  });
  return hn::GetLane(sign) * lane_max(largest) + lane_sum(nans);
}

/// Folds each row of `from` to one element of `to`, which lie `stride` apart.
HWY_FLATTEN void fold_rows(Combine how, const ConstMatrix& from, std::byte* to, Index stride) {
  with_lane_type(lane_for(from.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    for (Index row = 0; row < from.rows; ++row) {
      reinterpret_cast<Lane*>(to)[row * stride] = fold_row<Lane>(how, {from, row}, from.cols);
    }
  });
}

/// Folds each column of `from` to one element of the dense row `to`.
HWY_FLATTEN void fold_columns(Combine how, const ConstMatrix& from, std::byte* to) {
  with_lane_type(lane_for(from.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const DenseRow<Lane> totals(reinterpret_cast<Lane*>(to));
    for_each_place<Lane>(from.cols, [=](auto at) HWY_ATTR { totals.set(at, identity<Lane>(how)); });
    Index row = 0;
    for (; row + 4 <= from.rows; row += 4) {
      const DenseRow<Lane> a(from, row), b(from, row + 1), c(from, row + 2), d(from, row + 3);
      for_each_place<Lane>(from.cols, [=](auto at) HWY_ATTR {
        const auto half = join(how, join(how, totals.get(at), a.get(at)), b.get(at));
        totals.set(at, join(how, join(how, half, c.get(at)), d.get(at)));
      });
    }
    for (; row < from.rows; ++row) {
      const DenseRow<Lane> values(from, row);
      for_each_place<Lane>(from.cols, [=](auto at) HWY_ATTR {
        totals.set(at, join(how, totals.get(at), values.get(at)));
      });
    }
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(fold_rows);
HWY_EXPORT(fold_columns);

constexpr Combine sum_squares = Combine::replace;

void fold_integer_rows(Combine how, const ConstMatrix& from, Index* to, Index stride) {
  for (Index row = 0; row < from.rows; ++row) {
    Index total = *from.at<Index>(row, 0);
    for (Index col = 1; col < from.cols; ++col) {
      const Index x = *from.at<Index>(row, col);
      total = how == Combine::sum   ? total + x
              : how == Combine::max ? std::max(total, x)
                                    : std::min(total, x);
    }
    to[row * stride] = total;
  }
}

/// What is left to reduce. Each pass folds runs along one axis, and so shortens it.
class Reduction {
 public:
  /// `strides` has the stride in the result of each dimension, or 0 if it is to be folded.
  Reduction(const ConstView& from, const Dims& strides, DType lane)
      : lane_(lane), values_(from), kept_(strides) {}

  /// Returns false if that was the last pass.
  bool pass(Combine how) {
    Axes axes(values_.shape, {&values_.strides, &kept_, &kept_});
    int folded = 0;
    while (axes[folded].strides[kept] != 0) ++folded;
    if (folded > 1) std::swap(axes[1], axes[folded]);
    const bool along_rows = folded == 0;
    const Index width = std::min<Index>(axes[0].size, 4096);
    const Index height = along_rows ? task_elements / width : 128;

    // The partial results are dense, in the order of the axes.
    Shape shape;
    Dims kept_strides;
    for (int axis = 0; axis < axes.size(); ++axis) {
      const bool shortened = axis == (along_rows ? 0 : 1);
      const Index run = !shortened ? 1 : along_rows ? width : height;
      axes[axis].strides[partial] = shortened ? 0 : element_count(shape);
      shape.push_back(ceil_div(axes[axis].size, run));
      kept_strides.push_back(axes[axis].strides[kept]);
    }
    Buffer partials(element_count(shape) * size_of(lane_));
    axes.for_each_block(height, width, [&](const Axes::Block& block) {
      const Index run =
          along_rows ? block.cols.begin / width : block.rows.begin / height * shape[0];
      fold(how, StagedInput(axes.matrix(block, source, values_), lane_), along_rows,
           partials.data() + (block.offsets[partial] + run) * size_of(lane_), shape[0]);
    });
    std::swap(storage_, partials);
    values_ = {storage_.data(), lane_, shape, column_major_strides(shape)};
    kept_ = kept_strides;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] > 1 && kept_[dim] == 0) return true;
    }
    return false;
  }

  /// Runs all passes, and writes the result to `to`, whose strides were given.
  void finish(Combine how, double factor, std::byte* to, DType dtype) {
    while (pass(how)) how = how == sum_squares ? Combine::sum : how;
    axpby(factor, values_, 0, {to, dtype, values_.shape, kept_});
  }

 private:
  using Axes = JointAxes<3>;
  static constexpr std::size_t source = 0, kept = 1, partial = 2;

  void fold(Combine how, const ConstMatrix& block, bool along_rows, std::byte* to,
            Index row_stride) const {
    if (lane_ == DType::i64) {
      fold_integer_rows(how, along_rows ? block : block.transposed(), reinterpret_cast<Index*>(to),
                        along_rows ? row_stride : 1);
    } else if (along_rows) {
      HWY_DYNAMIC_DISPATCH(fold_rows)(how, block, to, row_stride);
    } else {
      HWY_DYNAMIC_DISPATCH(fold_columns)(how, block, to);
    }
  }

  DType lane_;
  ConstView values_;
  Dims kept_;
  Buffer storage_;
};

void fill_with_identity(Combine how, const View& to) {
  if (how == Combine::sum || how == sum_squares) return fill(to, 0);
  if (is_floating(to.dtype)) return fill(to, how == Combine::max ? -INFINITY : INFINITY);
  with_element_type(to.dtype, [&]<class T>(T) {
    const T value =
        how == Combine::max ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
    Dims repeat;
    for (int dim = 0; dim < to.shape.size(); ++dim) repeat.push_back(0);
    copy({reinterpret_cast<const std::byte*>(&value), to.dtype, to.shape, repeat}, to);
  });
}

void fold(Combine how, const ConstView& from, const View& to, double factor) {
  bool fits = from.shape.size() == to.shape.size();
  Dims kept = to.strides;
  for (int dim = 0; fits && dim < to.shape.size(); ++dim) {
    if (to.shape[dim] == 1) kept[dim] = 0;
    fits = to.shape[dim] == 1 || to.shape[dim] == from.shape[dim];
  }
  if (!fits) fail("reduce: cannot reduce {} to {}", to_string(from.shape), to_string(to.shape));
  if (from.size() == 0) return fill_with_identity(how, to);
  if (from.size() == to.size()) {
    if (how != sum_squares) return axpby(factor, from, 0, to);
    unary(Unary::square, from, to);
    return scale(to, factor);
  }
  const bool exact = !is_floating(from.dtype) && how != sum_squares;
  const DType lane = exact ? DType::i64 : lane_for(from.dtype);
  Reduction(from, kept, lane).finish(how, factor, to.data, to.dtype);
}

}  // namespace

void reduce(Combine how, const ConstView& from, const View& to, double factor) {
  if (how == sum_squares) fail("reduce: only a sum, a max or a min can be taken");
  fold(how, from, to, factor);
}

void reduce_squares(const ConstView& from, const View& to, double factor) {
  fold(sum_squares, from, to, factor);
}

double sum_of_squares(const ConstView& values) {
  double total = 0;
  Dims ones;
  for (int dim = 0; dim < values.shape.size(); ++dim) ones.push_back(1);
  reduce_squares(values, {reinterpret_cast<std::byte*>(&total), DType::f64, ones, ones});
  return total;
}

}  // namespace shardmesh::kernels
#endif
