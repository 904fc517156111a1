#pragma once

#include <string_view>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/function_ref.hpp"

namespace shardmesh {

/// The frame of a whole MPI program: initialises MPI, calls `body` with all ranks, finalises MPI
/// and returns the exit status. An exception on every rank is printed once, after `name`, and gives
/// status 1. One on only some ranks is printed by them and aborts the job. Collective; for programs
/// that do not initialise MPI themselves.
int run_program(std::string_view name, FunctionRef<void(const Group& world)> body);

/// Whether a launcher such as mpirun or srun started this process. Needs no MPI.
bool launched_as_rank();

}  // namespace shardmesh
