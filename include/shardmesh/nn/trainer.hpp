#pragma once

#include <filesystem>

#include "shardmesh/nn/block.hpp"
#include "shardmesh/nn/optimizer.hpp"
#include "shardmesh/ops/parameter_reducer.hpp"

namespace shardmesh::nn {

struct TrainerOptions {
  OptimizerOptions optimizer;
  /// How gradients travel along `data` and `expert`. Any but Dense needs parameters without
  /// `scatter_gradients`.
  GradientMethod method;
  double dropout = 0;
  bool recompute = false;
  /// The weight of the experts' balance loss.
  double balance = 0.01;
  /// Of dropout, routing and sampled compression.
  std::uint64_t seed = 0;
};

/// The same on all ranks, but for `reduction`.
struct StepReport {
  double loss = 0;  ///< Without the balance loss.
  double gradient_norm = 0;
  double rate = 0;
  std::vector<moe::Load> loads;  ///< Of the last part.
  ReductionStats reduction;      ///< Of the gradients that were not scattered.
};

/// The training step of any model: passes, gradient reduction, clipping and the update.
class Trainer {
 public:
  /// Takes the parameters that there are now. Throws on an option out of range. Collective.
  Trainer(const Parameters& parameters, const TrainerOptions& options);

  /// Calls `objective(part, mode)` for each of a batch's `parts`, sums the gradients and updates
  /// the weights. Throws on every rank, leaving the weights as they were, if the loss or the
  /// gradient is not finite. Collective.
  StepReport step(Index parts, FunctionRef<Objective(Index, const Mode&)> objective);

  /// The steps taken so far.
  Index steps() const { return steps_; }

  /// Replaces the checkpoint in `folder` with the weights, the optimiser's and the compressor's
  /// state, and `metadata`, to which it adds "step". Collective.
  void save(const std::filesystem::path& folder, Metadata metadata = {}) const;
  /// Goes on from what `open_checkpoint` gives. With the same mesh and options, the steps have the
  /// bits of an unbroken run. On another mesh, what error feedback has held back keeps its total,
  /// unless no ranks are left to share a gradient. Collective.
  void restore(const StoredTensors& checkpoint);

 private:
  Parameters parameters_;
  TrainerOptions options_;
  Optimizer optimizer_;
  ParameterReducer reducer_;
  Index steps_ = 0;
};

}  // namespace shardmesh::nn
