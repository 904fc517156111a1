#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shardmesh/sparse/bucketed_reducer.hpp"
#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh {

namespace autograd {
class LeafSums;
}

/// Sums parameters' gradients over the data-parallel axes in buckets, by any gradient method, while
/// the backward pass goes on. Pass it in BackwardOptions.
class ParameterReducer {
 public:
  /// `parameters` are on one mesh, best in the order of their use in the forward pass. Each is
  /// summed along those of `axes` over which its gradient is replicated. The result is always the
  /// sum, so `options.average` is unused; buckets are f64 if a parameter is. Collective.
  ParameterReducer(const std::vector<Tensor>& parameters, const std::vector<std::string>& axes,
                   const GradientMethod& method = Dense{}, const BucketOptions& options = {});
  ParameterReducer(ParameterReducer&&) noexcept;
  ParameterReducer& operator=(ParameterReducer&&) noexcept;
  ~ParameterReducer();

  /// This rank's totals in the last pass.
  ReductionStats stats() const;

  /// This rank's state for a checkpoint: one entry for each set of axes along which summed
  /// parameters have copies, in the order of the first such parameter. A residual runs through
  /// their tiles from the last parameter to the first. Not collective.
  std::vector<ReducerState> state() const;
  /// Throws unless `saved` fits. Not collective.
  void restore(const std::vector<ReducerState>& saved);

 private:
  friend autograd::LeafSums;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardmesh
