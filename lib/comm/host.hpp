#pragma once

#include <mpi.h>

// Facts about the machine that this rank runs on.
namespace shardmesh::detail {

/// The cores that fall to this rank when each core is divided among the ranks that may use it.
/// Collective over `machine`, the ranks on this machine.
double core_share(MPI_Comm machine);

/// Main memory, or the container's limit where that is lower.
double memory_bytes();

bool has_rdma_device();

}  // namespace shardmesh::detail
