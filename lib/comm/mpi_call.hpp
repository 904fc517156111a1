#pragma once

#include <mpi.h>

namespace shardmesh::detail {

/// Throws MPI's own message unless `code` is MPI_SUCCESS.
void check_mpi(int code);

/// Whether MPI has been initialised and not yet finalised.
bool mpi_is_running();

}  // namespace shardmesh::detail
