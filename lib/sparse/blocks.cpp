#include "sparse/blocks.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "shardmesh/core/threads.hpp"

namespace shardmesh::detail {

std::vector<Range> cut_in_blocks(Range range) {
  std::vector<Range> blocks;
  for (Index begin = range.begin; begin < range.end; begin += block_size) {
    blocks.push_back({begin, std::min(range.end, begin + block_size)});
  }
  return blocks;
}

kernels::Magnitudes measure_gradient(std::span<float> gradient, std::span<const float> addend) {
  std::vector<kernels::Magnitudes> blocks(ceil_div(std::ssize(gradient), block_size));
  parallel_ranges(std::ssize(gradient), block_size, [&](Range block) {
    blocks[block.begin / block_size] =
        addend.empty() ? kernels::measure(slice(gradient, block))
                       : kernels::add_and_measure(slice(gradient, block), &addend[block.begin]);
  });
  kernels::Magnitudes total;
  for (const kernels::Magnitudes& block : blocks) total += block;
  return total;
}

void require_finite_residual(std::span<const float> residual) {
  if (!std::isfinite(kernels::measure(residual).sum))
    fail("restore: the saved residual is not finite");
}

}  // namespace shardmesh::detail
