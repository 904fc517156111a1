#pragma once

#include <vector>

#include "ops/graph.hpp"
#include "shardmesh/ops/parameter_reducer.hpp"

namespace shardmesh::autograd {

/// Finishes the parameters' gradients across ranks, while one backward pass goes on.
class LeafSums {
 public:
  /// `reducer` may be null.
  explicit LeafSums(ParameterReducer* reducer);

  /// Nothing more will be added to this gradient. Collective.
  void start(Slot& parameter);
  /// Collective.
  void finish();

 private:
  ParameterReducer::State* reducer_;
  std::vector<Request> running_;
};

}  // namespace shardmesh::autograd
