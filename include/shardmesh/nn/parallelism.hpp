#pragma once

#include <string_view>
#include <vector>

#include "shardmesh/comm/mesh.hpp"
#include "shardmesh/tensor/layout.hpp"

/// Layers, transformers and their training, written once for any mesh.
namespace shardmesh::nn {

/// Reads such as "data=2,x=2,y=3". Throws on bad syntax, or an axis that a Parallelism lacks.
MeshShape parse_mesh(std::string_view text);

/// The layouts of a transformer on a mesh with any of these axes:
///
/// - `data` splits the batch;
/// - `expert` splits the batch and the experts;
/// - `x` splits the batch, and each weight along the model's width;
/// - `y` splits the activations' features, and each weight along its heads, hidden units or words.
///
/// `x` and `y` together are MeshSlice's 2D tensor parallelism. Nothing here is collective.
class Parallelism {
 public:
  /// With `shard_weights`, `data` and `expert` split the weights as `x` does. Throws on an axis of
  /// any other name.
  explicit Parallelism(Mesh mesh, bool shard_weights = false);

  const Mesh& mesh() const { return mesh_; }
  /// Those of `names` along which the mesh has more than one rank.
  std::vector<std::string> present(std::initializer_list<std::string> names) const;

  /// Of [batch, positions].
  Layout tokens() const { return {batch(), {}}; }
  /// Of [batch, positions, features], with the features in runs of `granule`.
  Layout activations(Index granule = 1) const { return {batch(), {}, features(granule)}; }

  Split batch() const { return Split(present({"data", "expert", "x"})); }
  Split features(Index granule = 1) const;
  /// Of a weight's dimension that is as long as the model is wide.
  Split width() const;
  /// Of `count` experts: along `expert`, and along the axes that split other weights too as far as
  /// that leaves equal shares.
  Split experts(Index count) const;

 private:
  Mesh mesh_;
  bool shard_weights_;
};

/// What the choice of a mesh depends on.
struct Workload {
  Index batch = 1;   ///< Sequences in one pass.
  Index length = 1;  ///< Tokens in a sequence.
  Index layers = 1;
  Index width = 1;
  Index heads = 1;
  Index vocabulary = 1;
  Index experts = 0;  ///< In every second layer.
  DType dtype = DType::f32;
  /// The bytes that gradients take on the wire, as a share of their full size.
  double gradient_share = 1;
};

/// The seconds that a training step should take on ranks that lie on `nodes`. It is good enough to
/// rank meshes. A pure function.
double estimate_step(const Workload& work, const MeshShape& mesh, std::span<const int> nodes,
                     const MachineProfile& profile);

/// The mesh of all of `ranks` with the least estimate. Not collective, yet the same on all ranks.
MeshShape choose_mesh(const Workload& work, const Group& ranks);

}  // namespace shardmesh::nn
