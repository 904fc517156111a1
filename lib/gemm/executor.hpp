#pragma once

#include "gemm/schedule.hpp"
#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::gemm_detail {

/// This rank's tiles, as they are stored.
struct Tiles {
  ConstMatrix a, b;
  Matrix c;
};

/// Runs this rank's schedule of any algorithm. Collective over `group`, the mesh's ranks.
void execute(const Schedule& schedule, const Geometry& geometry, const Group& group,
             const Tiles& tiles, double alpha, double beta);

}  // namespace shardmesh::gemm_detail
