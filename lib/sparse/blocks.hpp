#pragma once

#include <span>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/select.hpp"

namespace shardmesh::detail {

/// Gradients are measured, picked, coded and summed in blocks of up to this many values, which stay
/// in cache meanwhile.
inline constexpr Index block_size = Index{1} << 15;

template <class T>
std::span<T> slice(std::span<T> values, Range range) {
  return values.subspan(range.begin, range.size());
}

/// Room for the picks of any block.
class PickRoom {
 public:
  kernels::Picks picks() const {
    return {buffer_.as<std::uint32_t>().data(), buffer_.as<float>().data() + capacity};
  }

 private:
  static constexpr Index capacity = block_size + kernels::selection_slack;
  Buffer buffer_{2 * capacity * Index{sizeof(float)}};
};

/// `range`, cut in blocks.
std::vector<Range> cut_in_blocks(Range range);

/// Throws if a saved residual holds a NaN or an infinity.
void require_finite_residual(std::span<const float> residual);

}  // namespace shardmesh::detail
