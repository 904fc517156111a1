#include "shardmesh/kernels/elementwise.hpp"

#include "core/fail.hpp"
#include "kernels/joint_axes.hpp"
#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class V>
HWY_INLINE V apply(Binary f, V a, V b) {
  const V one = hn::Set(hn::DFromV<V>(), 1);
  switch (f) {
    case Binary::add: return hn::Add(a, b);
    case Binary::subtract: return hn::Sub(a, b);
    case Binary::multiply: return hn::Mul(a, b);
    case Binary::divide: return hn::Div(a, b);
    case Binary::max: return keep_nan(a, hn::IfThenElse(hn::Gt(a, b), a, b));
    case Binary::min: return keep_nan(a, hn::IfThenElse(hn::Lt(a, b), a, b));
    case Binary::equal: return hn::IfThenElseZero(hn::Eq(a, b), one);
    case Binary::less: return hn::IfThenElseZero(hn::Lt(a, b), one);
    case Binary::less_equal: break;
  }
  return hn::IfThenElseZero(hn::Le(a, b), one);
}

// Highway's functions are right only for finite results, so the rest is put in here.
template <class V>
HWY_INLINE V exponential(V x) {
  using Lane = hn::TFromV<V>;
  if constexpr (std::is_same_v<Lane, float>) {
    // Where the short polynomial's error, which grows with x, is still within a few roundings.
    if (hn::AllTrue(hn::DFromV<V>(), hn::Lt(hn::Abs(x), splat(16.0F)))) return quick_exp(x);
  }
  const V past_overflow = splat<Lane>(sizeof(Lane) == 4 ? 90 : 711);
  return keep_nan(x, hn::Exp(hn::DFromV<V>(), hn::Min(x, past_overflow)));
}

template <class V>
HWY_INLINE V logarithm(V x) {
  using Lane = hn::TFromV<V>;
  const V zero = splat<Lane>(0), endless = splat(infinity<Lane>);
  const V positive = hn::IfThenElse(hn::Eq(x, endless), x, hn::Log(hn::DFromV<V>(), x));
  const V other = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(endless), hn::NaN(hn::DFromV<V>()));
  return hn::IfThenElse(hn::Gt(x, zero), positive, other);
}

template <class V>
HWY_INLINE V apply(Unary f, V x) {
  const hn::DFromV<V> d;
  const V one = hn::Set(d, 1);
  switch (f) {
    case Unary::negate: return hn::Neg(x);
    case Unary::abs: return hn::Abs(x);
    case Unary::square: return hn::Mul(x, x);
    case Unary::sqrt: return hn::Sqrt(x);
    case Unary::rsqrt: return hn::Div(one, hn::Sqrt(x));
    case Unary::exp: return exponential(x);
    case Unary::log: return logarithm(x);
    case Unary::tanh: return keep_nan(x, hn::Tanh(d, x));
    case Unary::sigmoid: break;
  }
  const V small = quick_exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one), hn::Add(one, small));
}

template <class V>
HWY_INLINE V apply_backward(Unary f, V saved, V gradient) {
  const hn::DFromV<V> d;
  const V one = hn::Set(d, 1);
  switch (f) {
    case Unary::negate: return hn::Neg(gradient);
    case Unary::abs:
      return hn::IfThenZeroElse(hn::Eq(saved, hn::Zero(d)),
                                hn::Mul(gradient, hn::CopySign(one, saved)));
    case Unary::square: return hn::Mul(gradient, hn::Add(saved, saved));
    case Unary::sqrt: return hn::Div(gradient, hn::Add(saved, saved));
    case Unary::rsqrt:
      return hn::Mul(hn::Mul(gradient, hn::Mul(saved, hn::Set(d, -0.5))), hn::Mul(saved, saved));
    case Unary::exp: return hn::Mul(gradient, saved);
    case Unary::log: return hn::Div(gradient, saved);
    case Unary::tanh: return hn::Mul(gradient, hn::NegMulAdd(saved, saved, one));
    case Unary::sigmoid: break;
  }
  return hn::Mul(gradient, hn::Mul(saved, hn::Sub(one, saved)));
}

/// A dense row, or one value of any type repeated.
template <class Lane>
class InputRow {
 public:
  InputRow(const ConstMatrix& matrix, Index row)
      : dense_(matrix, row),
        repeats_(matrix.col_stride == 0),
        value_(repeats_ ? static_cast<Lane>(read_element(matrix.at(row, 0), matrix.dtype)) : 0) {}

  template <class Place>
  HWY_INLINE Vector<Lane> get(Place at) const {
    return repeats_ ? splat(value_) : dense_.get(at);
  }

 private:
  DenseRow<Lane> dense_;
  bool repeats_;
  Lane value_;
};

template <class Function>
HWY_INLINE void map_rows(const ConstMatrix& a, const ConstMatrix& b, const Matrix& result,
                         const Function& function) {
  with_lane_type(lane_for(result.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    for (Index row = 0; row < result.rows; ++row) {
      const InputRow<Lane> first(a, row), second(b, row);
      const DenseRow<Lane> out(result, row);
      for_each_place<Lane>(result.cols, [=](auto at) HWY_ATTR {
        out.set(at, function(first.get(at), second.get(at)));
      });
    }
  });
}

HWY_FLATTEN void binary_rows(Binary f, const ConstMatrix& a, const ConstMatrix& b,
                             const Matrix& result) {
  map_rows(a, b, result, [f](auto x, auto y) HWY_ATTR { return apply(f, x, y); });
}

HWY_FLATTEN void unary_rows(Unary f, const ConstMatrix& x, const ConstMatrix& unused,
                            const Matrix& y) {
  map_rows(x, unused, y, [f](auto value, auto) HWY_ATTR { return apply(f, value); });
}

HWY_FLATTEN void unary_backward_rows(Unary f, const ConstMatrix& saved, const ConstMatrix& gradient,
                                     const Matrix& result) {
  map_rows(saved, gradient, result,
           [f](auto x, auto y) HWY_ATTR { return apply_backward(f, x, y); });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(binary_rows);
HWY_EXPORT(unary_rows);
HWY_EXPORT(unary_backward_rows);

template <class Function>
using RowKernel = void (*)(Function, const ConstMatrix&, const ConstMatrix&, const Matrix&);

// Overflow wraps around.
Index apply_to_integers(Binary f, Index a, Index b) {
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  switch (f) {
    case Binary::add: return static_cast<Index>(x + y);
    case Binary::subtract: return static_cast<Index>(x - y);
    case Binary::multiply: return static_cast<Index>(x * y);
    case Binary::max: return std::max(a, b);
    case Binary::min: return std::min(a, b);
    case Binary::equal: return Index{a == b};
    case Binary::less: return Index{a < b};
    default: return Index{a <= b};
  }
}

void integer_rows(Binary f, const ConstMatrix& a, const ConstMatrix& b, const Matrix& result) {
  for (Index row = 0; row < result.rows; ++row) {
    const Index *x = a.at<Index>(row, 0), *y = b.at<Index>(row, 0);
    auto* out = result.at<Index>(row, 0);
    for (Index col = 0; col < result.cols; ++col) out[col] = apply_to_integers(f, x[col], y[col]);
  }
}

// The vector code widens a repeated value itself.
StagedInput stage(const ConstMatrix& block, DType lane) {
  if (block.col_stride == 0 && is_floating(lane)) return StagedInput(block);
  return {block, lane};
}

template <class Function>
void map(Function f, RowKernel<Function> kernel, DType lane, const ConstView& a, const ConstView& b,
         const View& result) {
  if (a.shape != result.shape || b.shape != result.shape) {
    fail("{}: shapes {} and {} differ", to_string(f),
         to_string(a.shape != result.shape ? a.shape : b.shape), to_string(result.shape));
  }
  if (result.size() == 0) return;
  const JointAxes<3> axes(result.shape, {&result.strides, &a.strides, &b.strides});
  const bool turns = axes[1].size > 1 && std::max(axes[0].strides[1], axes[0].strides[2]) > 1;
  const Index width = std::min(axes[0].size, turns ? 128 : task_elements);
  axes.for_each_block(task_elements / width, width, [&](const JointAxes<3>::Block& block) {
    kernel(f, stage(axes.matrix(block, 1, a), lane), stage(axes.matrix(block, 2, b), lane),
           StagedOutput(axes.matrix(block, 0, result), lane));
  });
}

}  // namespace

std::string_view to_string(Binary f) {
  constexpr std::string_view names[] = {"add", "subtract", "multiply", "divide",    "max",
                                        "min", "equal",    "less",     "less_equal"};
  return names[static_cast<int>(f)];
}

std::string_view to_string(Unary f) {
  constexpr std::string_view names[] = {"negate", "abs", "square", "sqrt",   "rsqrt",
                                        "exp",    "log", "tanh",   "sigmoid"};
  return names[static_cast<int>(f)];
}

void binary(Binary f, const ConstView& a, const ConstView& b, const View& result) {
  if (f == Binary::divide) require_floating("divide", result.dtype);
  if (!is_floating(a.dtype) && !is_floating(b.dtype) && !is_floating(result.dtype)) {
    return map(f, integer_rows, DType::i64, a, b, result);
  }
  map(f, HWY_DYNAMIC_DISPATCH(binary_rows), lane_for(result.dtype), a, b, result);
}

void unary(Unary f, const ConstView& x, const View& y) {
  require_floating(to_string(f), y.dtype);
  static constexpr float zero = 0;
  Dims no_strides;
  for (int dim = 0; dim < y.shape.size(); ++dim) no_strides.push_back(0);
  const ConstView unused(reinterpret_cast<const std::byte*>(&zero), DType::f32, y.shape,
                         no_strides);
  map(f, HWY_DYNAMIC_DISPATCH(unary_rows), lane_for(y.dtype), x, unused, y);
}

void unary_backward(Unary f, const ConstView& saved, const ConstView& y_gradient,
                    const View& x_gradient) {
  require_floating(to_string(f), x_gradient.dtype);
  map(f, HWY_DYNAMIC_DISPATCH(unary_backward_rows), lane_for(x_gradient.dtype), saved, y_gradient,
      x_gradient);
}

}  // namespace shardmesh::kernels
#endif
