#pragma once

#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/comm/request.hpp"
#include "shardmesh/tensor/tensor.hpp"
#include "tensor/axis_set.hpp"

// What `reshard` and the operations move tensors with. Results have no history.
namespace shardmesh {

/// A dense copy.
Tensor copy_of(const Tensor& tensor);

/// `assign`, of which the last round of transfers does not block. The shapes are equal.
Request start_assign(const Tensor& to, const Tensor& from);

/// The tensor in another distribution on its mesh, as a view where each rank has its part already.
Tensor viewed_or_moved(const Tensor& tensor, const Distribution& to);

/// Whether every rank holds the same under both distributions, which are on one mesh.
bool same_tiles(const Mesh& mesh, const Distribution& a, const Distribution& b);

/// Combines dense `values` in place along some axes, as a move of the step under way.
Request start_combine(const Mesh& mesh, AxisSet axes, const View& values, Combine how,
                      std::string_view what);

}  // namespace shardmesh
