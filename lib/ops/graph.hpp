#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shardmesh/comm/request.hpp"
#include "shardmesh/ops/operation.hpp"
#include "tensor/axis_set.hpp"
#include "tensor/recording.hpp"

// What operations record.
namespace shardmesh::autograd {

/// A result of an operation, or a parameter, and the gradient that has reached it so far.
struct Slot final : History {
  Slot(Node& owner, const Tensor& value, Distribution wanted)
      : node(&owner), mesh(value.mesh()), distribution(std::move(wanted)), dtype(value.dtype()) {}

  void backward(const Tensor& result) override;

  /// Adds a term, in place where it can. Sends nothing.
  void add(Tensor term);
  /// The term whose tiles are those of `like`, or null.
  Tensor* term_like(const Mesh& on, const Distribution& like);
  /// Leaves one term: the sum of all of them, with these pending axes. There is at least one. The
  /// term is not to be used before the request is done. Collective.
  Request start_sum(AxisSet pending = 0);

  Node* node;
  Mesh mesh;
  Distribution distribution;  ///< Of the finished gradient.
  DType dtype;
  /// One for each layout that gradients came in, so that each is moved once, and as late as can be.
  std::vector<Tensor> terms;
};

struct Input {
  std::shared_ptr<Slot> slot;  ///< Null if no gradient is wanted. It keeps its node alive.
  Mesh mesh;
  Distribution gradient;
  DType dtype;
};

struct Node {
  explicit Node(std::string operation);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string name;
  /// Rises with each new node. All ranks record alike, so falling order is a backward order that
  /// they agree on.
  std::uint64_t order;
  std::vector<Input> inputs;
  std::vector<Slot> results;
  Derivative derivative;  ///< Empty once it has run.
  bool is_parameter = false;
  /// The derivative is linear, so pending sums can pass through it.
  bool passes_sums = false;
  /// Set for a mere permutation, which has no derivative: gradients go straight to its input, whose
  /// dimension d is the result's dimension `restoring_order[d]`.
  std::vector<int> restoring_order;

  // The last passes that found this node, and that queued it or began to sum it.
  std::uint64_t found_in = 0;
  std::uint64_t taken_in = 0;
  /// For a parameter: the order of the earliest node in that pass that uses it.
  std::uint64_t first_use = 0;
};

inline std::shared_ptr<Slot> slot_of(const Tensor& tensor) {
  return std::static_pointer_cast<Slot>(tensor.history());
}

/// Gives `node` its results, and those of a floating-point type their histories.
void attach(const std::shared_ptr<Node>& node, std::span<Tensor> results);

/// Throws unless `tensor` is a parameter.
std::shared_ptr<Slot> parameter_slot(std::string_view operation, const Tensor& tensor);

}  // namespace shardmesh::autograd
