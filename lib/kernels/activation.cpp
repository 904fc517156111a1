#include "shardmesh/kernels/activation.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.hpp"
#include "kernels/matrix_update.hpp"
#include "kernels/prefetch.hpp"
#include "shardmesh/core/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class V>
struct Point {
  V value;
  V slope;
};

// GELU and SiLU are both x * sigmoid(z), for z = x * (a + b * x^2).
template <class D>
HWY_INLINE Point<hn::Vec<D>> evaluate(Activation f, D d, hn::Vec<D> x) {
  const auto zero = hn::Zero(d), one = hn::Set(d, 1);
  if (f == Activation::relu) {
    const auto off = hn::Le(x, zero);
    return {hn::IfThenZeroElse(off, x), hn::IfThenZeroElse(off, one)};
  }
  constexpr double gelu_a = 1.5957691216057308, gelu_b = gelu_a * 0.044715;
  const auto a = hn::Set(d, f == Activation::gelu ? gelu_a : 1);
  const auto b = hn::Set(d, f == Activation::gelu ? gelu_b : 0);
  // The sigmoid is flat long before this bound, which keeps the cube finite.
  const auto near = hn::Min(hn::Abs(x), hn::Set(d, 1000));
  const auto curve = hn::Mul(b, hn::Mul(near, near));
  const auto small = quick_exp(hn::Neg(hn::Mul(near, hn::Add(a, curve))));
  const auto upper = hn::Div(one, hn::Add(one, small)), lower = hn::Mul(small, upper);
  const auto sigmoid = hn::IfThenElse(hn::Lt(x, zero), lower, upper);
  const auto steepness = hn::Mul(hn::Mul(upper, lower), hn::MulAdd(hn::Set(d, 3), curve, a));
  return {hn::Mul(x, sigmoid), hn::MulAdd(x, steepness, sigmoid)};
}

// The inputs come first among the operands, in the order of the public functions' parameters.
template <class Lane>
HWY_FLATTEN void activate_rows_as(const Activation f, bool gated, bool backward,
                                  std::span<const Matrix> operands) {
  const hn::ScalableTag<Lane> d;
  const Index cols = operands[0].cols;
  for (Index row = 0; row < operands[0].rows; ++row) {
    for (const Matrix& operand : operands) prefetch_row(operand, row + prefetch_distance);
    const auto row_of = [&](std::size_t i) {
      return DenseRow<Lane>(operands[std::min(i, operands.size() - 1)], row);
    };
    const DenseRow<Lane> r[] = {row_of(0), row_of(1), row_of(2), row_of(3), row_of(4)};
    if (!backward) {
      for_each_place<Lane>(cols, [=](auto at) HWY_ATTR {
        const auto y = evaluate(f, d, r[0].get(at)).value;
        gated ? r[2].set(at, hn::Mul(y, r[1].get(at))) : r[1].set(at, y);
      });
      continue;
    }
    for_each_place<Lane>(cols, [=](auto at) HWY_ATTR {
      const auto point = evaluate(f, d, r[0].get(at));
      const auto scaled = hn::Mul(point.slope, r[1].get(at));
      if (!gated) return r[2].set(at, scaled);
      const auto y_gradient = r[2].get(at);
      r[3].set(at, hn::Mul(scaled, y_gradient));
      r[4].set(at, hn::Mul(point.value, y_gradient));
    });
  }
}

void activate_rows(Activation f, bool gated, bool backward, std::span<const Matrix> operands) {
#if HWY_HAVE_FLOAT64
  if (operands[0].dtype == DType::f64)
    return activate_rows_as<double>(f, gated, backward, operands);
#endif
  activate_rows_as<float>(f, gated, backward, operands);
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(activate_rows);

constexpr std::size_t most_operands = 5;
constexpr Index elements_per_task = Index{1} << 16;

/// One call, cut into blocks whose rows the vector code can read.
class Evaluation {
 public:
  Evaluation(Activation f, bool gated, bool backward, std::initializer_list<ConstMatrix> operands)
      : f_(f), gated_(gated), backward_(backward), count_(operands.size()) {
    const ConstMatrix& first = *operands.begin();
    const bool turn = first.cols == 1 || (first.rows > 1 && first.row_stride < first.col_stride);
    Matrix* next = operands_.data();
    for (const ConstMatrix& m : operands) {
      if (m.rows != first.rows || m.cols != first.cols) {
        fail("{}: the matrices are {} x {} and {} x {}", to_string(f), first.rows, first.cols,
             m.rows, m.cols);
      }
      if (!is_floating(m.dtype)) {
        fail("{}: {} is not a floating-point type", to_string(f), to_string(m.dtype));
      }
      lane_ = std::min(lane_, m.dtype);
      const Matrix operand{
          const_cast<std::byte*>(m.data), m.dtype, m.rows, m.cols, m.row_stride, m.col_stride};
      *next++ = turn ? operand.transposed() : operand;
    }
    const auto used = std::span(operands_).first(count_);
    const auto dense = [](const Matrix& m) { return m.col_stride == 1 && m.row_stride == m.cols; };
    if (!std::all_of(used.begin(), used.end(), dense)) return;
    for (Matrix& m : used) m.cols *= std::exchange(m.rows, 1);
  }

  void run() const {
    if (operands_[0].empty()) return;
    const bool direct = std::all_of(operands_.begin(), operands_.begin() + count_,
                                    [&](const Matrix& m) { return readable(m); });
    const Index rows = operands_[0].rows, cols = operands_[0].cols;
    const Index width = std::min(cols, direct     ? elements_per_task
                                       : rows > 1 ? 64
                                                  : staged_elements);
    const Index height = (direct ? elements_per_task : staged_elements) / width;
    const Index across = ceil_div(cols, width);
    parallel_for(ceil_div(rows, height) * across, [&](Index task) {
      const Index row = task / across * height, col = task % across * width;
      run_block({row, std::min(rows, row + height)}, {col, std::min(cols, col + width)});
    });
  }

 private:
  static constexpr Index staged_elements = 1024;

  bool readable(const Matrix& m) const {
    return m.col_stride == 1 && accumulator_of(m.dtype) == lane_;
  }

  void run_block(Range rows, Range cols) const {
    const std::size_t inputs = 1 + gated_ + backward_;
    alignas(64) std::byte staging[most_operands][staged_elements * sizeof(double)];
    std::array<Matrix, most_operands> blocks;
    for (std::size_t i = 0; i < count_; ++i) {
      blocks[i] = operands_[i].block(rows, cols);
      if (readable(operands_[i])) continue;
      blocks[i] = {staging[i], lane_, rows.size(), cols.size(), cols.size(), 1};
      if (i < inputs) update_matrix(operands_[i].block(rows, cols), blocks[i]);
    }
    HWY_DYNAMIC_DISPATCH(activate_rows)(f_, gated_, backward_, std::span(blocks).first(count_));
    for (std::size_t i = inputs; i < count_; ++i) {
      if (!readable(operands_[i])) update_matrix(blocks[i], operands_[i].block(rows, cols));
    }
  }

  Activation f_;
  bool gated_, backward_;
  std::size_t count_;
  DType lane_ = DType::f32;
  std::array<Matrix, most_operands> operands_;
};

}  // namespace

std::string_view to_string(Activation activation) {
  constexpr std::string_view names[] = {"relu", "gelu", "silu"};
  return names[static_cast<int>(activation)];
}

void activate(Activation f, const ConstMatrix& x, const Matrix& y) {
  Evaluation(f, /*gated=*/false, /*backward=*/false, {x, y}).run();
}

void activate_backward(Activation f, const ConstMatrix& x, const ConstMatrix& y_gradient,
                       const Matrix& x_gradient) {
  Evaluation(f, /*gated=*/false, /*backward=*/true, {x, y_gradient, x_gradient}).run();
}

void activate_gated(Activation f, const ConstMatrix& gate, const ConstMatrix& value,
                    const Matrix& y) {
  Evaluation(f, /*gated=*/true, /*backward=*/false, {gate, value, y}).run();
}

void activate_gated_backward(Activation f, const ConstMatrix& gate, const ConstMatrix& value,
                             const ConstMatrix& y_gradient, const Matrix& gate_gradient,
                             const Matrix& value_gradient) {
  Evaluation(f, /*gated=*/true, /*backward=*/true,
             {gate, value, y_gradient, gate_gradient, value_gradient})
      .run();
}

}  // namespace shardmesh::kernels
#endif
