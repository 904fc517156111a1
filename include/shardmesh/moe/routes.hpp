#pragma once

#include <cstdint>
#include <vector>

#include "shardmesh/core/dtype.hpp"

/// GShard's mixture of experts, as a whole layer and as its pieces; see docs/experts.md. Matrices
/// hold one token a row, and have any strides and floating-point types. An output overlaps no other
/// argument. A collective call with a bad argument on any rank throws on every rank.
namespace shardmesh::moe {

/// The most experts in a layer.
inline constexpr Index max_experts = Index{1} << 20;

/// The most tokens times choices on one rank.
inline constexpr Index max_routes = INT32_MAX;

/// In place of an expert: the route was dropped, or its token is padding.
inline constexpr std::int32_t no_expert = -1;

/// Where this rank's tokens go. Token t's choice j is at `t * choices + j` in both lists.
struct Routes {
  Index experts = 0;  ///< On all ranks together.
  int choices = 1;
  std::vector<std::int32_t> expert;
  std::vector<double> weight;

  Index tokens() const { return std::ssize(expert) / choices; }
};

}  // namespace shardmesh::moe
