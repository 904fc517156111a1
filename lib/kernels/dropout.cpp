#include "shardmesh/kernels/dropout.hpp"

#include "core/fail.hpp"
#include "kernels/joint_axes.hpp"
#include "kernels/staging.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dropout.cpp"
#include <hwy/foreach_target.h>

#include "kernels/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

/// The elements of one row, whose indices are `first`, `first + step` and so on, all below 2^32.
HWY_FLATTEN void drop_run(double rate, std::uint64_t key, std::uint32_t first, std::uint32_t step,
                          const ConstMatrix& inputs, const Matrix& outputs) {
  with_lane_type(lane_for(inputs.dtype), [&]<class Lane>(Lane) HWY_ATTR {
    const hn::ScalableTag<Lane> d;
    const hn::Rebind<std::uint32_t, decltype(d)> du;
    const hn::Rebind<std::int32_t, decltype(d)> di;
    const auto word = [&](std::uint64_t value)
                          HWY_ATTR { return hn::Set(du, static_cast<std::uint32_t>(value)); };
    const auto threshold = splat(static_cast<Lane>(static_cast<Index>(rate * 0x1p24)));
    const auto scale = splat(static_cast<Lane>(rate < 1 ? 1 / (1 - rate) : 0));
    const DenseRow<Lane> x(inputs, 0), y(outputs, 0);
    auto index = hn::Add(word(first), hn::Mul(hn::Iota(du, 0), word(step)));
    for_each_place<Lane>(inputs.cols, [&](auto at) HWY_ATTR {
      // MurmurHash3's finaliser, with half of the key joining before each round.
      auto bits = hn::Add(index, word(key));
      bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), word(0x85EBCA6B));
      bits = hn::Xor(bits, word(key >> 32));
      bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), word(0xC2B2AE35));
      bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), word(0x9E3779B1));
      const auto draw = hn::BitCast(di, hn::ShiftRight<8>(bits));
      Vector<Lane> chance;
      if constexpr (std::is_same_v<Lane, float>) {
        chance = hn::ConvertTo(d, draw);
      } else {
        chance = hn::PromoteTo(d, draw);
      }
      y.set(at, hn::IfThenZeroElse(hn::Lt(chance, threshold), hn::Mul(x.get(at), scale)));
      index = hn::Add(index, word(step * hn::Lanes(d)));
    });
  });
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {

HWY_EXPORT(drop_run);

void drop(const Dropout& dropout, const ConstView& x, const View& y) {
  if (!(dropout.rate >= 0 && dropout.rate <= 1)) {
    fail("dropout: the rate must be from 0 to 1, not {}", dropout.rate);
  }
  require_shape("dropout", "the output", y.shape, x.shape);
  for (const DType dtype : {x.dtype, y.dtype}) require_floating("dropout", dtype);
  if (dropout.whole.size() != x.shape.size() || dropout.origin.size() != x.shape.size()) {
    fail("dropout: {} at {} is no part of {}", to_string(x.shape), to_string(dropout.origin),
         to_string(dropout.whole));
  }
  if (x.size() == 0) return;
  const Dims index_strides = row_major_strides(dropout.whole);
  Index origin = 0;
  for (int dim = 0; dim < x.shape.size(); ++dim) origin += dropout.origin[dim] * index_strides[dim];

  const JointAxes<3> axes(y.shape, {&y.strides, &x.strides, &index_strides});
  const Index width = std::min(axes[0].size, task_elements);
  const Index step = std::max<Index>(axes[0].strides[2], 1);
  const DType lane = lane_for(x.dtype);
  const auto kernel = HWY_DYNAMIC_DISPATCH(drop_run);
  axes.for_each_block(task_elements / width, width, [&](const JointAxes<3>::Block& block) {
    const StagedInput inputs(axes.matrix(block, 1, x), lane);
    const StagedOutput outputs(axes.matrix(block, 0, y), lane);
    for (Index row = 0; row < inputs.rows; ++row) {
      // Each stretch of 2^32 indices has a key of its own.
      constexpr Index stretch = Index{1} << 32;
      for (Range cols; cols.end < inputs.cols;) {
        const Index index = origin + block.offsets[2] + row * axes[1].strides[2] + cols.end * step;
        const Index left = ceil_div(stretch - index % stretch, step);
        cols = {cols.end, std::min(inputs.cols, cols.end + left)};
        kernel(dropout.rate, dropout.key.bits(index / stretch), static_cast<std::uint32_t>(index),
               static_cast<std::uint32_t>(step), inputs.block({row, row + 1}, cols),
               outputs.block({row, row + 1}, cols));
      }
    }
  });
}

}  // namespace shardmesh::kernels
#endif
