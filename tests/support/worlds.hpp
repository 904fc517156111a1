#pragma once

#include "shardmesh/comm/group.hpp"

namespace testing {

inline shardmesh::Group world() { return shardmesh::Group(MPI_COMM_WORLD); }

/// All ranks, with rings and messages so small that every transfer is cut many times.
inline shardmesh::Group cramped_world(shardmesh::Index chunk_bytes = 700) {
  shardmesh::MachineProfile profile = shardmesh::MachineProfile::tcp();
  profile.chunk_bytes = chunk_bytes;
  return shardmesh::Group(MPI_COMM_WORLD, {.staging_bytes = 8192, .profile = profile});
}

}  // namespace testing
