#pragma once

#include <memory>
#include <span>
#include <vector>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/moe/routes.hpp"

namespace shardmesh::moe {

namespace detail {
struct Plan;
}

/// The experts that this rank holds when `experts` are spread over `group`: the first ranks take
/// the spare ones, and a rank may have none. Not collective.
inline Range local_experts(const Group& group, Index experts) {
  return balanced_part({0, experts}, group.size(), group.rank());
}

/// Carries tokens to their experts and back, for one set of routes. A cheap handle.
///
/// The experts' matrices have a row for each route that ends on this rank, sorted by expert. Rows
/// travel in the element type of those matrices. A token crosses to a rank once, however many of
/// its experts are there, and one row comes back. The constructor and the four transfers are
/// collective over the group.
class Dispatcher {
 public:
  /// `routes` come from a Gate, or from a router of the caller's own.
  Dispatcher(const Group& group, const Routes& routes);

  /// The rows of the experts' matrices.
  Index rows() const { return offsets().back(); }
  /// This rank's i-th expert has the rows from `offsets()[i]` up to `offsets()[i + 1]`.
  std::span<const Index> offsets() const;
  /// The rows that this rank sends to other ranks in `dispatch`, and gets back in `combine`.
  Index rows_sent() const;

  /// Copies each token to the rows of its experts.
  void dispatch(const ConstMatrix& tokens, const Matrix& expert_inputs) const;
  /// Sets each token's gradient to the sum of those of its rows.
  void dispatch_backward(const ConstMatrix& expert_input_gradients,
                         const Matrix& token_gradients) const;

  /// Sets each token's output to the weighted sum of its rows, which is 0 if it has none. The width
  /// need not be that of the inputs.
  void combine(const ConstMatrix& expert_outputs, const Matrix& outputs) const;
  /// Sets `expert_output_gradients`, and returns the gradients of the routes' weights.
  std::vector<double> combine_backward(const ConstMatrix& expert_outputs,
                                       const ConstMatrix& output_gradients,
                                       const Matrix& expert_output_gradients) const;

 private:
  std::shared_ptr<const detail::Plan> plan_;
};

}  // namespace shardmesh::moe
