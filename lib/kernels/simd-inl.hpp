// What the vector kernels share. Highway includes a kernel's file once for each instruction set,
// so this header has a guard that toggles with the target.
#if defined(SHARDMESH_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDMESH_SIMD_INL
#undef SHARDMESH_SIMD_INL
#else
#define SHARDMESH_SIMD_INL
#endif

#include <hwy/highway.h>

#include "shardmesh/core/dtype.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls `step(tag, index)` over [0, count): whole vectors of `Lane`, then single lanes.
template <class Lane, class Step>
HWY_INLINE void for_each_vector(Index count, const Step& step) {
  const hn::ScalableTag<Lane> whole;
  const auto lanes = static_cast<Index>(hn::Lanes(whole));
  Index index = 0;
  for (; index + lanes <= count; index += lanes) step(whole, index);
  for (; index < count; ++index) step(hn::CappedTag<Lane, 1>(), index);
}

template <class D>
HWY_INLINE auto load(D d, const hn::TFromD<D>* from) {
  return hn::LoadU(d, from);
}

/// Widens to the f32 lanes of `d`.
template <class D>
HWY_INLINE auto load(D d, const BFloat16* from) {
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
}

/// Words whose upper halves are `values` rounded as BFloat16 does. Highway 1.0 would truncate.
template <class D>
HWY_INLINE auto round_to_upper_half(D /*d*/, hn::Vec<D> values) {
  const hn::RebindToUnsigned<D> du;
  const auto words = hn::BitCast(du, values);
  const auto odd = hn::And(hn::ShiftRight<16>(words), hn::Set(du, 1));
  return hn::IfThenElse(hn::RebindMask(du, hn::Eq(values, values)),
                        hn::Add(hn::Add(words, hn::Set(du, 0x7FFF)), odd),
                        hn::Or(words, hn::Set(du, 0x400000)));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, hn::TFromD<D>* to) {
  hn::StoreU(values, d, to);
}

/// Rounds the f32 lanes of `d`.
template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, BFloat16* to) {
  const hn::Rebind<std::uint16_t, D> halves;
  hn::StoreU(hn::TruncateTo(halves, hn::ShiftRight<16>(round_to_upper_half(d, values))), halves,
             &to->bits);
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
