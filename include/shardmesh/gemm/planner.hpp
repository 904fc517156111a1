#pragma once

#include <string>
#include <vector>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/gemm/options.hpp"
#include "shardmesh/tensor/distribution.hpp"

// The cost model's side of a GeMM. Nothing here communicates, so it can plan for any mesh.
namespace shardmesh {

/// A matrix as it is stored, without its values.
struct MatrixSpec {
  Distribution distribution;
  DType dtype = DType::f32;
  friend bool operator==(const MatrixSpec&, const MatrixSpec&) = default;
};

struct GemmProblem {
  MatrixSpec a, b, c;
  friend bool operator==(const GemmProblem&, const GemmProblem&) = default;
};

/// The machines that a mesh runs on.
struct Cluster {
  MachineProfile profile = MachineProfile::tcp();
  /// For each mesh rank, a number that the ranks of one node share.
  std::vector<int> nodes;
  friend bool operator==(const Cluster&, const Cluster&) = default;
};

/// The cluster under a group, in the group's order.
Cluster cluster_of(const Group& group);

/// All that sets a schedule, besides the problem.
struct GemmStrategy {
  Algorithm algorithm = Algorithm::meshslice;
  Dataflow dataflow = Dataflow::output_stationary;
  Index slices = 1;
  Index block = 1;
  /// The stationary tile is worked through in this many bands, which saves work space.
  Index bands = 1;
  /// Whether MeshSlice multiplies a rank's own piece of a slice apart, where it lies.
  bool own_piece_apart = false;
};

/// A strategy's cost on the rank where each figure is largest.
struct GemmCost {
  double seconds = 0;       ///< Predicted.
  double busy_seconds = 0;  ///< The part of it that is not spent waiting.
  Index bytes_sent = 0;
  Index workspace_bytes = 0;
};

struct GemmChoice {
  GemmStrategy strategy;
  GemmCost cost;
};

/// The fastest strategy that the options allow. Throws if the matrices do not fit together, if the
/// algorithm cannot run on the mesh, or if nothing stays within a given `workspace_bytes`; then the
/// message says how much would do.
GemmChoice choose_gemm(const GemmProblem& problem, const Cluster& cluster,
                       const GemmOptions& options = {});

/// Such as "meshslice, output-stationary, 8 slices in blocks of 256".
std::string to_string(const GemmStrategy& strategy);

/// The strategy, followed by its cost.
std::string to_string(const GemmChoice& choice);

}  // namespace shardmesh
