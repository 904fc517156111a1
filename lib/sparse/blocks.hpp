#pragma once

#include <span>
#include <vector>

#include "shardmesh/core/shape.hpp"
#include "shardmesh/kernels/select.hpp"

namespace shardmesh::detail {

/// Gradients are measured, picked, coded and summed in blocks of up to this many values, which stay
/// in cache meanwhile.
inline constexpr Index block_size = Index{1} << 15;

template <class T>
std::span<T> slice(std::span<T> values, Range range) {
  return values.subspan(range.begin, range.size());
}

/// `range`, cut in blocks.
std::vector<Range> cut_in_blocks(Range range);

/// The magnitudes of a whole gradient, after adding `addend` to it unless that is empty.
kernels::Magnitudes measure_gradient(std::span<float> gradient, std::span<const float> addend = {});

}  // namespace shardmesh::detail
