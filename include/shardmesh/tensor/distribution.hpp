#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "shardmesh/comm/mesh_shape.hpp"
#include "shardmesh/core/shape.hpp"
#include "shardmesh/tensor/layout.hpp"

namespace shardmesh {

/// A layout applied to a shape on a mesh: it says what every rank holds. An immutable value that is
/// cheap to copy and compare, and needs no MPI.
class Distribution {
 public:
  /// Throws on an invalid shape, a wrong number of splits, an unknown or repeated axis, a granule
  /// below 1, or boundaries that do not rise from 0 to the size in one step for each part.
  Distribution(MeshShape mesh, const Shape& shape, Layout layout);

  const MeshShape& mesh() const { return state_->mesh; }
  const Shape& shape() const { return state_->shape; }
  /// With a Split for every dimension, and pending axes in the mesh's order.
  const Layout& layout() const { return state_->layout; }

  /// The mesh axes that split a dimension.
  std::span<const int> axes(int dim) const { return state_->axes[dim]; }
  std::span<const int> pending_axes() const { return state_->pending_axes; }
  /// The mesh axes along which ranks hold copies.
  std::span<const int> replica_axes() const { return state_->replica_axes; }

  /// The number of parts of a dimension.
  int parts(int dim) const { return mesh().extent(axes(dim)); }
  /// One of those parts. It may be empty.
  Range part(int dim, int index) const;
  /// What a mesh rank holds of one dimension.
  Range range(int dim, int rank) const { return part(dim, mesh().position(rank, axes(dim))); }
  /// What a mesh rank holds.
  Box box(int rank) const;
  /// The most elements that any rank holds.
  Index largest_tile() const { return state_->largest_tile; }

  std::uint64_t hash() const { return state_->hash; }
  friend bool operator==(const Distribution& a, const Distribution& b) {
    return a.state_ == b.state_ || (a.hash() == b.hash() && a.shape() == b.shape() &&
                                    a.layout() == b.layout() && a.mesh() == b.mesh());
  }

 private:
  struct State {
    MeshShape mesh;
    Shape shape;
    Layout layout;
    std::vector<std::vector<int>> axes;
    std::vector<int> pending_axes;
    std::vector<int> replica_axes;
    Index largest_tile = 1;
    std::uint64_t hash = 0;
  };

  std::shared_ptr<const State> state_;
};

/// Such as "[4096, 1000] as (x, y)".
std::string to_string(const Distribution& distribution);

}  // namespace shardmesh
