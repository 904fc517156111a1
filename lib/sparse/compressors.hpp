#pragma once

#include <memory>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/sparse/method.hpp"

namespace shardmesh::detail {

std::shared_ptr<const Compressor> make_unbiased(const Unbiased& method);
std::shared_ptr<const Compressor> make_top_k(const TopK& method);

/// The magnitudes of one block that lie above `floor` and up to `ceiling`, in order.
struct BlockBand {
  BlockBand() = default;
  BlockBand(std::span<const float> block, float floor, float ceiling);

  std::span<const float> inside() const { return magnitudes.as<const float>(); }

  Buffer magnitudes;
  Index above = 0;
};

}  // namespace shardmesh::detail
