#include "sparse/blocks.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace shardmesh::detail {

std::vector<Range> cut_in_blocks(Range range) {
  std::vector<Range> blocks;
  for (Index begin = range.begin; begin < range.end; begin += block_size) {
    blocks.push_back({begin, std::min(range.end, begin + block_size)});
  }
  return blocks;
}

void require_finite_residual(std::span<const float> residual) {
  if (!std::isfinite(kernels::measure(residual).sum))
    fail("restore: the saved residual is not finite");
}

}  // namespace shardmesh::detail
