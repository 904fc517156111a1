// Vector loops over dense rows whose type is known only at run time. The guard is as in
// simd-inl.hpp.
#if defined(SHARDMESH_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDMESH_ROW_INL
#undef SHARDMESH_ROW_INL
#else
#define SHARDMESH_ROW_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/simd-inl.hpp"
#include "shardmesh/core/view.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class Lane>
using Vector = hn::Vec<hn::ScalableTag<Lane>>;

template <class Lane>
inline constexpr Lane infinity = std::numeric_limits<Lane>::infinity();

template <class Lane>
HWY_INLINE Vector<Lane> splat(Lane value) {
  return hn::Set(hn::ScalableTag<Lane>(), value);
}

template <class V>
HWY_INLINE auto lane_sum(V values) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), values));
}

template <class V>
HWY_INLINE auto lane_max(V values) {
  return hn::GetLane(hn::MaxOfLanes(hn::DFromV<V>(), values));
}

/// Calls `function` with a value of the type that `lane`, f32 or f64, stands for.
template <class Function>
HWY_INLINE void with_lane_type(DType lane, const Function& function) {
#if HWY_HAVE_FLOAT64
  if (lane == DType::f64) return function(double{});
#endif
  function(float{});
}

/// The place of a full vector in a row.
struct Whole {
  Index index;

  /// `values` in the lanes that are in the row, and `outside` in the others.
  template <class V>
  HWY_INLINE V keep(V values, V /*outside*/) const {
    return values;
  }
};

/// The place of the elements that are left after the full vectors.
struct Rest {
  Index index;
  Index count;

  template <class V>
  HWY_INLINE V keep(V values, V outside) const {
    return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), values, outside);
  }
};

/// Calls `step(place)` over `count` elements, with each Whole and then perhaps a Rest.
template <class Lane, class Step>
HWY_INLINE void for_each_place(Index count, const Step& step) {
  const auto lanes = static_cast<Index>(hn::Lanes(hn::ScalableTag<Lane>()));
  Index index = 0;
  for (; index + lanes <= count; index += lanes) step(Whole{index});
  if (index < count) step(Rest{index, count - index});
}

/// A dense row of `Lane` or, beside f32, of bf16. Testing which costs less than code for each
/// mixture. A Rest is read as if zeros followed it.
template <class Lane>
class DenseRow {
 public:
  DenseRow(const Lane* values) : data_(const_cast<Lane*>(values)), narrow_(false) {}
  DenseRow(const ConstMatrix& matrix, Index row)
      : data_(const_cast<std::byte*>(matrix.at(row, 0))), narrow_(matrix.dtype == DType::bf16) {}

  template <class Place>
  HWY_INLINE Vector<Lane> get(Place at) const {
    if constexpr (std::is_same_v<Lane, float>) {
      if (narrow_) {
        const auto halves = read(Halves(), at);
        return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
      }
    }
    return read(Tag(), at);
  }

  template <class Place>
  HWY_INLINE void set(Place at, Vector<Lane> values) const {
    if constexpr (std::is_same_v<Lane, float>) {
      if (narrow_) {
        const auto words = hn::ShiftRight<16>(round_to_upper_half(Tag(), values));
        return write(Halves(), at, hn::TruncateTo(Halves(), words));
      }
    }
    write(Tag(), at, values);
  }

 private:
  using Tag = hn::ScalableTag<Lane>;
  using Words = hn::RebindToUnsigned<hn::ScalableTag<float>>;
  using Halves = hn::Rebind<std::uint16_t, Words>;

  template <class D>
  HWY_INLINE hn::TFromD<D>* address(D /*d*/, Index index) const {
    return static_cast<hn::TFromD<D>*>(data_) + index;
  }
  template <class D>
  HWY_INLINE hn::Vec<D> read(D d, Whole at) const {
    return hn::LoadU(d, address(d, at.index));
  }
  template <class D>
  HWY_INLINE void write(D d, Whole at, hn::Vec<D> values) const {
    hn::StoreU(values, d, address(d, at.index));
  }
  template <class D>
  HWY_INLINE hn::Vec<D> read(D d, Rest at) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    hn::TFromD<D> padded[hn::MaxLanes(D())] = {};
    std::memcpy(padded, address(d, at.index), at.count * sizeof(*padded));
    return hn::LoadU(d, padded);
#else
    return hn::MaskedLoad(hn::FirstN(d, at.count), d, address(d, at.index));
#endif
  }
  template <class D>
  HWY_INLINE void write(D d, Rest at, hn::Vec<D> values) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    hn::TFromD<D> padded[hn::MaxLanes(D())];
    hn::StoreU(values, d, padded);
    std::memcpy(address(d, at.index), padded, at.count * sizeof(*padded));
#else
    hn::BlendedStore(values, hn::FirstN(d, at.count), d, address(d, at.index));
#endif
  }

  void* data_;
  bool narrow_;
};

/// `result`, but NaN where `x` is.
template <class V>
HWY_INLINE V keep_nan(V x, V result) {
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

/// exp(x) for x below 88, or NaN. In f32, results under 1e-30 become 0, which keeps
/// slow subnormal numbers out of what follows.
template <class V>
HWY_INLINE V quick_exp(V x) {
  const hn::DFromV<V> d;
  if constexpr (std::is_same_v<hn::TFromV<V>, float>) {
    // Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits.
    const auto rounder = splat(0x1.8p23F + 127), log2e = splat(std::numbers::log2e_v<float>);
    const auto rounded = hn::MulAdd(x, log2e, rounder);
    const auto rest = hn::MulAdd(x, log2e, hn::Sub(rounder, rounded));
    const auto whole = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded));
    // 2^rest on [-1/2, 1/2], to 2e-7.
    auto power = hn::MulAdd(rest, splat(1.3264727e-3F), splat(9.6715126e-3F));
    power = hn::MulAdd(rest, power, splat(5.5507337e-2F));
    power = hn::MulAdd(rest, power, splat(2.4022242e-1F));
    power = hn::MulAdd(rest, power, splat(6.9314698e-1F));
    power = hn::MulAdd(rest, power, splat(1.0F));
    return hn::IfThenZeroElse(hn::Lt(x, splat(-69.0F)), hn::Mul(power, hn::BitCast(d, whole)));
  } else {
    return keep_nan(x, hn::Exp(d, x));
  }
}

/// The largest of `count` values; minus infinity if there are none. A NaN may be missed.
template <class Lane>
HWY_INLINE Lane largest_of(DenseRow<Lane> row, Index count) {
  const auto least = splat(-infinity<Lane>);
  auto largest = least, waiting = least;
  for_each_place<Lane>(count, [&](auto at) HWY_ATTR {
    // Two running values take turns, so that neither waits for its last update.
    const auto updated = hn::Max(waiting, at.keep(row.get(at), least));
    waiting = largest;
    largest = updated;
  });
  return lane_max(hn::Max(largest, waiting));
}

/// The sum of `term(place)` over `count` elements.
template <class Lane, class Term>
HWY_INLINE Lane sum_of(Index count, const Term& term) {
  const auto zero = splat<Lane>(0);
  auto sum = zero, waiting = zero;
  for_each_place<Lane>(count, [&](auto at) HWY_ATTR {
    const auto updated = hn::Add(waiting, at.keep(term(at), zero));
    waiting = sum;
    sum = updated;
  });
  return lane_sum(hn::Add(sum, waiting));
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
