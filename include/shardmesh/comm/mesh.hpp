#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/comm/mesh_shape.hpp"

namespace shardmesh {

/// Where the ranks go in a mesh.
struct Placement {
  /// The axis to keep inside a node. By default the last one whose groups fit whole in the nodes.
  /// With all ranks on one node, or one on each, the default keeps the ranks' order.
  std::string within_node;
  /// Makes mesh rank r the given group's rank r, whatever the nodes.
  bool keep_order = false;
};

/// The ranks, in mesh order, for ranks that lie on `nodes`. Needs no MPI.
std::vector<int> place_ranks(const MeshShape& shape, std::span<const int> nodes,
                             const Placement& placement = {});

/// Ranks arranged along named axes. A cheap handle; it may outlive MPI_Finalize.
class Mesh {
 public:
  /// Collective over `comm`. Throws if the axes do not multiply to its size.
  Mesh(MPI_Comm comm, MeshShape shape, const Placement& placement = {})
      : Mesh(Group(comm), std::move(shape), placement) {}
  /// Over a group, which can carry CommOptions or be any subset of ranks. Not collective.
  Mesh(const Group& ranks, MeshShape shape, const Placement& placement = {});

  const MeshShape& shape() const;
  int size() const { return shape().size(); }
  int size(std::string_view axis) const { return shape().axes()[shape().axis_index(axis)].size; }
  /// This rank's number in the mesh, which placement may make differ from that in the communicator.
  int rank() const { return group().rank(); }
  int coordinate(std::string_view axis) const {
    return shape().coordinate(rank(), shape().axis_index(axis));
  }

  /// All ranks, in mesh order.
  const Group& group() const;
  /// The ranks that differ from this one only along `axis`, in its order. Not collective.
  Group group(std::string_view axis) const { return group({std::string(axis)}); }
  /// The same along several axes, the last varying fastest.
  Group group(std::initializer_list<std::string> axes) const { return group(std::vector(axes)); }
  Group group(const std::vector<std::string>& axes) const;

  /// The mesh of just those axes that passes through this rank. Not collective.
  Mesh submesh(const std::vector<std::string>& axes) const;

  /// The same axes over the same ranks.
  friend bool operator==(const Mesh& a, const Mesh& b) {
    return a.state_ == b.state_ || (a.shape() == b.shape() && a.group() == b.group());
  }

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace shardmesh
