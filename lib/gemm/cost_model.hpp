#pragma once

#include "gemm/schedule.hpp"

namespace shardmesh::gemm_detail {

/// Prices one rank's schedule by walking it with clocks for the core and for the network link in
/// each direction. Peers are taken to keep the same pace.
GemmCost price(const Schedule& schedule, const Geometry& geometry, const Cluster& cluster,
               int rank);

}  // namespace shardmesh::gemm_detail
