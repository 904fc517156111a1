#pragma once

#include <optional>
#include <string>

#include "shardmesh/comm/mesh.hpp"

// A fault in one rank's data, such as an index out of range, waits until the ranks talk anyway.
namespace shardmesh {

/// Notes what this rank found in a check that all ranks of `mesh` made. Sends nothing. A rank
/// that is alone throws at once.
void defer_fault(const Mesh& mesh, std::optional<std::string> fault);

/// Throws on every rank if any has noted a fault since the last call. Collective over `mesh`; it
/// sends nothing unless a check was made.
void raise_deferred_faults(const Mesh& mesh);

}  // namespace shardmesh
