#include "shardmesh/sparse/compressor.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "shardmesh/core/threads.hpp"
#include "sparse/blocks.hpp"

namespace shardmesh {

void CompressorInput::scan(Visitor visit) {
  std::vector<Magnitudes> blocks(ceil_div(size(), detail::block_size));
  parallel_ranges(size(), detail::block_size, [&](Range block) {
    const std::span<float> values = detail::slice(values_, block);
    Magnitudes& measured = blocks[block.begin / detail::block_size];
    measured = residual_.empty() ? kernels::measure(values)
                                 : kernels::add_and_measure(values, &residual_[block.begin]);
    if (visit && std::isfinite(measured.sum)) visit(block, values);
  });
  residual_ = {};
  scanned_ = true;
  magnitudes_ = {};
  for (const Magnitudes& block : blocks) magnitudes_ += block;
}

bool CompressorInput::finite() {
  if (!scanned_) scan({});
  return std::isfinite(magnitudes_.sum);
}

void CompressorInput::require_finite() {
  if (!finite()) fail("cannot compress a gradient that is not finite");
}

void CompressorInput::for_each_block(Visitor visit) {
  scan(visit);
  require_finite();
}

std::span<const float> CompressorInput::values() {
  require_finite();
  return values_;
}

const Magnitudes& CompressorInput::magnitudes() {
  require_finite();
  return magnitudes_;
}

}  // namespace shardmesh
