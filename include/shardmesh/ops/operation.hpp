#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/ops/rule.hpp"
#include "shardmesh/tensor/explain.hpp"

// What an operation is written with, inside the library or outside it: a Rule, a kernel on this
// rank's tiles, and a derivative. All ranks make the same calls in the same order.
namespace shardmesh {

namespace autograd {
struct Node;
class Pass;
}  // namespace autograd

/// What a derivative reads and writes. Inputs and results are numbered as in the Call.
class Backward {
 public:
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;

  /// A result's gradient, split as the result is, with any strides; zeros if the result was unused.
  const Tensor& gradient(int result = 0) const { return gradients_[result]; }
  /// Whether an input leads to a parameter.
  bool wants(int input) const;

  /// An uninitialised, dense part of an input's gradient, to be filled before returning.
  Tensor fresh(int input);
  /// The same, but over the memory of `spare` if that has the same tile shape and type, is dense
  /// and has no other owner. For kernels that can write over what they read.
  Tensor fresh_or(int input, const Tensor& spare);

  struct Target {
    Tensor tensor;
    bool has_values;  ///< Add to it if so; otherwise it is uninitialised.
  };
  /// For kernels that can add: the input's gradient so far where possible, else `fresh`. The tile
  /// has any strides unless `dense` is set.
  Target target(int input, bool dense = false);

  /// Adds a tensor in any layout to an input's gradient. Nothing may write to it afterwards.
  void add(int input, const Tensor& term);
  /// The distribution that `fresh` gives.
  Distribution distribution(int input) const;

 private:
  friend autograd::Pass;
  Backward(autograd::Pass& pass, autograd::Node& node) : pass_(pass), node_(node) {}

  autograd::Pass& pass_;
  autograd::Node& node_;
  std::vector<Tensor> gradients_;
  std::uint32_t carried_ = 0;  // Axes over which the gradients are still pending sums.
  std::vector<std::pair<int, Tensor>> terms_;
};

/// Runs once, with recording off. What it captures is freed right after.
using Derivative = std::function<void(Backward&)>;

/// The ranks among which some dimensions of a tensor are divided.
class Peers {
 public:
  Peers(const Tensor& tensor, std::span<const int> dims);
  Peers(const Tensor& tensor, int dim) : Peers(tensor, std::span(&dim, 1)) {}

  int size() const { return mesh_.shape().extent(axes_); }
  /// This rank's place, in the order of the parts.
  int place() const { return mesh_.shape().position(mesh_.rank(), axes_); }
  /// Combines dense `values` in place.
  void all_reduce(const View& values, Combine how = Combine::sum) const;
  /// Fills dense `all` with each rank's `mine`, all of one length, in the order of the parts.
  void all_gather(const ConstView& mine, const View& all) const;
  /// Runs the transfers that `post` posts, as a move of `kind` in an Explain scope.
  void exchange(std::string_view kind, FunctionRef<void(Exchange&)> post) const;

 private:
  Mesh mesh_;
  std::vector<int> axes_;
};

/// One use of an operation.
class Call {
 public:
  /// Plans, from a cache, and moves the operands to where the plan wants them. Collective. Throws
  /// on every rank if they are on different meshes or do not fit the rule.
  Call(const Rule& rule, std::span<const Tensor> operands);
  Call(const Rule& rule, std::initializer_list<Tensor> operands)
      : Call(rule, std::span(operands.begin(), operands.size())) {}
  /// With a plan made some other way.
  Call(std::string_view name, std::span<const Tensor> operands,
       std::shared_ptr<const OperationPlan> plan);

  const OperationPlan& plan() const { return *plan_; }
  /// An operand as planned, with any strides and no history.
  const Tensor& input(int index = 0) const { return inputs_[index]; }
  /// An uninitialised, dense result.
  Tensor result(DType dtype, int index = 0) const {
    return {input().mesh(), plan_->results[index], dtype};
  }

  /// Says what this rank found wrong with its data, if anything. If one rank finds a fault, all
  /// throw at the next tensor operation that communicates. Every rank calls it.
  void report_fault(std::optional<std::string> fault) const;

  /// Whether a derivative will be kept.
  bool records() const { return !histories_.empty(); }
  /// The result, with its history.
  template <class Function>
  Tensor finish(const Tensor& result, Function&& derivative) {
    if (!records()) return finish(result);
    return finish_all({result}, std::forward<Function>(derivative))[0];
  }
  /// For a result that has no derivative.
  Tensor finish(const Tensor& result) const {
    step_.output(result);
    return result;
  }
  /// For several results. Those that are not of a floating-point type get no history.
  std::vector<Tensor> finish_all(std::vector<Tensor> results, Derivative derivative);

 private:
  void take(std::span<const Tensor> operands);

  std::string name_;
  TracedStep step_;
  std::shared_ptr<const OperationPlan> plan_;
  std::vector<Tensor> inputs_;
  std::vector<std::shared_ptr<History>> histories_;
  bool linear_ = false;
};

/// Throws an Error that names the operation, its operands' types, shapes and layouts, and `fault`.
[[noreturn]] void refuse(std::string_view operation, std::span<const Tensor> operands,
                         std::string_view fault);
[[noreturn]] inline void refuse(std::string_view operation, std::initializer_list<Tensor> operands,
                                std::string_view fault) {
  refuse(operation, std::span(operands.begin(), operands.size()), fault);
}

}  // namespace shardmesh
