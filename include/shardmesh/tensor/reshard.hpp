#pragma once

#include <span>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"

// Moving a tensor's elements between layouts. Every call here is collective. A rank receives only
// what it lacks, straight into its new tile. Gradients pass through the calls that return a tensor.
namespace shardmesh {

/// The same values in another layout. Where no rank's tile changes, the result shares the memory.
Tensor reshard(const Tensor& tensor, Layout layout);

/// The same on another mesh, which must be over the same ranks of the same communicator.
Tensor reshard(const Tensor& tensor, const Mesh& mesh, Layout layout);

/// Writes `from` into `to`, which has the same shape, and any layout and type, on a mesh over the
/// same ranks. The two may share memory. No gradient passes.
void assign(const Tensor& to, const Tensor& from);

/// The whole tensor on every rank.
inline Tensor replicate(const Tensor& tensor) { return reshard(tensor, {}); }

/// Copies along `axes`; the other splits stay. Takes any pending sum.
Tensor replicate(const Tensor& tensor, const std::vector<std::string>& axes);

/// Splits dimension `dim`, which counts from the end if it is negative. The other dimensions give
/// up the axes of `how` and keep the rest. Takes any pending sum.
Tensor split(const Tensor& tensor, int dim, const Split& how);

/// Cuts dimension d in `cuts[d]` parts, and gives the tiles, in row-major order, to the mesh ranks
/// `owners`, each named once. If no layout on the tensor's mesh does that, the result lies on a
/// mesh of its own, with the axes "dim0", "dim1" and so on.
Tensor shard(const Tensor& tensor, const Shape& cuts, const std::vector<int>& owners);

/// All the values in row-major order, on every rank.
std::vector<double> to_vector(const Tensor& tensor);

/// The value of a tensor of one element, on every rank.
double item(const Tensor& tensor);

}  // namespace shardmesh
