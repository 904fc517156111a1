#include "shardmesh/kernels/select.hpp"

#include <algorithm>
#include <cmath>

#include "shardmesh/core/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/select.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;

/// Calls `step(vector)` over `values`. The last vector is filled up with zeros, which no
/// kernel here counts or picks.
template <class Step>
HWY_INLINE void for_each_padded(std::span<const float> values, const Step& step) {
  const Floats d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  Index index = 0;
  for (; index + lanes <= std::ssize(values); index += lanes) {
    step(hn::LoadU(d, values.data() + index));
  }
  if (index == std::ssize(values)) return;
  float rest[hn::MaxLanes(d)] = {};
  std::copy(values.begin() + index, values.end(), rest);
  step(hn::LoadU(d, rest));
}

/// Sums in f64, for the end of a run and for values whose squares f32 cannot hold.
Magnitudes measure_wide(std::span<const float> values, float ceiling) {
  Magnitudes total;
  for (const float value : values) {
    const double size = std::abs(value);
    if (size > ceiling || size == 0) continue;
    total += {1, size, size * size, std::abs(value)};
  }
  return total;
}

/// `fetch(tag, index)` yields the values, and leaves them in `values` too.
template <class Fetch>
HWY_INLINE Magnitudes measure_run(std::span<const float> values, Range run, float ceiling,
                                  const Fetch& fetch) {
  const Floats d;
  const Words du;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  auto sum = hn::Zero(d), squares = hn::Zero(d), largest = hn::Zero(d);
  auto nonzero = hn::Zero(du);
  Index index = run.begin;
  for (; index + lanes <= run.end; index += lanes) {
    const auto any_size = hn::Abs(fetch(d, index));
    const auto size = hn::IfThenZeroElse(hn::Gt(any_size, hn::Set(d, ceiling)), any_size);
    sum = hn::Add(sum, size);
    squares = hn::MulAdd(size, size, squares);
    largest = hn::Max(largest, size);
    nonzero = hn::Add(nonzero, hn::Min(hn::BitCast(du, size), hn::Set(du, 1)));
  }
  for (Index rest = index; rest < run.end; ++rest) fetch(hn::CappedTag<float, 1>(), rest);
  Magnitudes total{hn::GetLane(hn::SumOfLanes(du, nonzero)), hn::GetLane(hn::SumOfLanes(d, sum)),
                   hn::GetLane(hn::SumOfLanes(d, squares)),
                   hn::GetLane(hn::MaxOfLanes(d, largest))};
  const bool in_range = total.nonzero == 0 || (total.largest > 0x1p-55F && total.largest < 0x1p55F);
  if (!in_range) return measure_wide(values.subspan(run.begin, run.size()), ceiling);
  return total += measure_wide(values.subspan(index, run.end - index), ceiling);
}

template <class Fetch>
HWY_INLINE Magnitudes measure_runs(std::span<const float> values, float ceiling,
                                   const Fetch& fetch) {
  // Short enough that sums in f32 lose next to nothing.
  constexpr Index run = 2048;
  Magnitudes total;
  for (Index at = 0; at < std::ssize(values); at += run) {
    total += measure_run(values, {at, std::min(at + run, std::ssize(values))}, ceiling, fetch);
  }
  return total;
}

Magnitudes measure_block(std::span<const float> values, float ceiling) {
  return measure_runs(values, ceiling,
                      [=](auto d, Index i) HWY_ATTR { return load(d, values.data() + i); });
}

Magnitudes add_and_measure_block(std::span<float> values, const float* addend) {
  return measure_runs(values, INFINITY, [=](auto d, Index i) HWY_ATTR {
    const auto sums = hn::Add(load(d, values.data() + i), load(d, addend + i));
    store(sums, d, values.data() + i);
    return sums;
  });
}

void move_out_block(std::span<float> values, float* to) {
  for_each_vector<float>(std::ssize(values), [=](auto d, Index i) HWY_ATTR {
    store(load(d, values.data() + i), d, to + i);
    store(hn::Zero(d), d, values.data() + i);
  });
}

Index collect_band_block(std::span<const float> values, float floor, float ceiling, float* inside) {
  const Floats d;
  Index kept = 0;
  for_each_padded(values, [&](auto vector) HWY_ATTR {
    const auto size = hn::Abs(vector);
    const auto high = hn::Gt(size, hn::Set(d, ceiling));
    const auto keep = hn::AndNot(high, hn::Gt(size, hn::Set(d, floor)));
    hn::StoreU(hn::Compress(size, keep), d, inside + kept);
    kept += static_cast<Index>(hn::CountTrue(d, keep));
  });
  return kept;
}

/// Picks where `wanted(magnitudes, offsets)` holds, without a branch, and sends `sent(values)`.
template <class Wanted, class Sent>
HWY_INLINE Index pick(std::span<const float> values, Picks picks, const Wanted& wanted,
                      const Sent& sent) {
  const Words du;
  Index count = 0;
  auto offsets = hn::Iota(du, 0);
  for_each_padded(values, [&](auto vector) HWY_ATTR {
    const auto keep = hn::RebindMask(du, wanted(hn::Abs(vector), offsets));
    hn::StoreU(hn::Compress(offsets, keep), du, picks.offsets + count);
    count += static_cast<Index>(hn::CountTrue(du, keep));
    offsets = hn::Add(offsets, hn::Set(du, hn::Lanes(du)));
  });
  for (Index i = 0; i < count; ++i) picks.values[i] = values[picks.offsets[i]];
  for_each_vector<float>(count, [&](auto d, Index i) HWY_ATTR {
    store(sent(d, load(d, picks.values + i)), d, picks.values + i);
  });
  return count;
}

/// Uniform on [0, 2^31], as a keyed hash of the offsets. Half of the key enters between the rounds,
/// so that two keys never give shifted copies of one sequence.
HWY_INLINE auto draw(hn::Vec<Words> offsets, std::uint64_t key) {
  const Words du;
  const auto scramble = [&](auto word, std::uint32_t factor) HWY_ATTR {
    return hn::Mul(hn::Xor(word, hn::ShiftRight<16>(word)), hn::Set(du, factor));
  };
  auto word = hn::Add(offsets, hn::Set(du, static_cast<std::uint32_t>(key)));
  word = hn::Mul(word, hn::Set(du, 0x9E3779B9));
  word = hn::Add(scramble(word, 0x85EBCA6B), hn::Set(du, static_cast<std::uint32_t>(key >> 32)));
  word = scramble(word, 0xC2B2AE35);
  return hn::ConvertTo(Floats(),
                       hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftRight<1>(word)));
}

Index pick_above_block(std::span<const float> values, float floor, Picks picks) {
  const Floats d;
  return pick(
      values, picks,
      [=](auto size, auto) HWY_ATTR { return hn::Not(hn::Le(size, hn::Set(d, floor))); },
      [](auto, auto picked) HWY_ATTR { return picked; });
}

Index pick_by_magnitude_block(std::span<const float> values, float magnitude, std::uint64_t key,
                              Picks picks) {
  const Floats d;
  // Both sides are brought near 1, so that denormal values keep their probabilities.
  const float unit = std::ldexp(1.0F, std::clamp(-std::ilogb(magnitude), -60, 100));
  const float step = magnitude * unit * 0x1p-31F;
  return pick(
      values, picks,
      [=](auto size, auto offsets) HWY_ATTR {
        const auto drawn = hn::Min(draw(offsets, key), hn::Set(d, 0x1p31F - 256));
        return hn::Lt(hn::Mul(drawn, hn::Set(d, step)), hn::Mul(size, hn::Set(d, unit)));
      },
      [=](auto tag, auto picked) HWY_ATTR {
        return hn::CopySignToAbs(hn::Max(hn::Abs(picked), hn::Set(tag, magnitude)), picked);
      });
}

Index pick_uniformly_block(std::span<const float> values, float probability, std::uint64_t key,
                           Picks picks) {
  const Floats d;
  return pick(
      values, picks,
      [=](auto size, auto offsets) HWY_ATTR {
        return hn::And(hn::Le(draw(offsets, key), hn::Set(d, probability * 0x1p31F)),
                       hn::Gt(size, hn::Zero(d)));
      },
      [=](auto tag, auto picked) HWY_ATTR { return hn::Div(picked, hn::Set(tag, probability)); });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(measure_block);
HWY_EXPORT(add_and_measure_block);
HWY_EXPORT(move_out_block);
HWY_EXPORT(collect_band_block);
HWY_EXPORT(pick_above_block);
HWY_EXPORT(pick_by_magnitude_block);
HWY_EXPORT(pick_uniformly_block);

}  // namespace

Magnitudes measure(std::span<const float> values, float ceiling) {
  return HWY_DYNAMIC_DISPATCH(measure_block)(values, ceiling);
}

Magnitudes add_and_measure(std::span<float> values, const float* addend) {
  return HWY_DYNAMIC_DISPATCH(add_and_measure_block)(values, addend);
}

void move_out(std::span<float> values, float* to) {
  HWY_DYNAMIC_DISPATCH(move_out_block)(values, to);
}

Index collect_band(std::span<const float> values, float floor, float ceiling, float* inside) {
  return HWY_DYNAMIC_DISPATCH(collect_band_block)(values, floor, ceiling, inside);
}

Index pick_above(std::span<const float> values, float floor, Picks picks) {
  return HWY_DYNAMIC_DISPATCH(pick_above_block)(values, floor, picks);
}

Index pick_by_magnitude(std::span<const float> values, float magnitude, std::uint64_t random_bits,
                        Picks picks) {
  return HWY_DYNAMIC_DISPATCH(pick_by_magnitude_block)(values, magnitude, random_bits, picks);
}

Index pick_uniformly(std::span<const float> values, float probability, std::uint64_t random_bits,
                     Picks picks) {
  return HWY_DYNAMIC_DISPATCH(pick_uniformly_block)(values, probability, random_bits, picks);
}

}  // namespace shardmesh::kernels
#endif
