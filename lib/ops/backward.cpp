#include <algorithm>
#include <queue>

#include "core/fail.hpp"
#include "ops/leaf_sums.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/tensor/create.hpp"
#include "tensor/faults.hpp"
#include "tensor/move.hpp"

namespace shardmesh {
namespace autograd {

/// One backward pass. It runs the nodes that gradients have reached, the latest first, so a node
/// runs after all that used its results, and recomputed nodes join in as they are made.
class Pass {
 public:
  Pass(const std::shared_ptr<Slot>& root, const BackwardOptions& options)
      : reduce_(options.reduce), sums_(options.reducer) {
    thread_local std::uint64_t passes = 0;
    id_ = ++passes;
    find_parameters(root);
  }

  void run() {
    while (!queue_.empty()) {
      const std::shared_ptr<Slot> next = queue_.top();
      queue_.pop();
      finish_parameters(next->node->order);
      run(*next->node);
    }
    finish_parameters(0);
    if (reduce_) sums_.finish();
  }

  /// Sees to it that the slot's node runs.
  void reach(const std::shared_ptr<Slot>& slot) {
    Node& node = *slot->node;
    if (node.is_parameter && (node.found_in != id_ || node.taken_in == id_)) {
      fail("backward: a recomputed function used a parameter that it did not use the first time");
    }
    if (!node.is_parameter && std::exchange(node.taken_in, id_) != id_) queue_.push(slot);
  }

  /// The gradient so far, if a kernel may add to it. Looks through transposes, so that a weight's
  /// gradient is summed in one place however the weight is used.
  std::optional<Tensor> writable_term(const std::shared_ptr<Slot>& slot, const Mesh& mesh,
                                      const Distribution& distribution) {
    const Node& node = *slot->node;
    if (!node.restoring_order.empty()) {
      const auto term =
          writable_term(node.inputs[0].slot, mesh, permuted(distribution, node.restoring_order));
      if (!term) return std::nullopt;
      return term->view(mesh, distribution, permuted(term->tile(), inverse(node.restoring_order)));
    }
    reach(slot);
    const Tensor* term = slot->term_like(mesh, distribution);
    if (term == nullptr || !term->sole_owner()) return std::nullopt;
    return term->view(mesh, distribution, term->tile());
  }

  /// Of the node that is running.
  const TracedStep& step() const { return *step_; }

  /// Adds a term, past any transposes.
  void deliver(const std::shared_ptr<Slot>& slot, Tensor term) {
    const Node& node = *slot->node;
    if (node.restoring_order.empty()) {
      reach(slot);
      return slot->add(std::move(term));
    }
    term = term.view(term.mesh(), permuted(term.distribution(), node.restoring_order),
                     permuted(term.tile(), node.restoring_order));
    deliver(node.inputs[0].slot, std::move(term));
  }

 private:
  struct Earlier {
    bool operator()(const std::shared_ptr<Slot>& a, const std::shared_ptr<Slot>& b) const {
      return a->node->order < b->node->order;
    }
  };

  void find_parameters(const std::shared_ptr<Slot>& root) {
    std::vector<Node*> unvisited;
    const auto visit = [&](const std::shared_ptr<Slot>& slot, std::uint64_t user) {
      Node& node = *slot->node;
      const bool known = std::exchange(node.found_in, id_) == id_;
      node.first_use = known ? std::min(node.first_use, user) : user;
      if (known) return;
      if (node.is_parameter) return parameters_.push_back(slot);
      if (!node.derivative && node.restoring_order.empty()) {
        fail(
            "backward: {} has nothing saved: an earlier pass freed it, or its result left "
            "recompute other than by being returned",
            node.name);
      }
      unvisited.push_back(&node);
    };
    visit(root, 0);
    while (!unvisited.empty()) {
      Node& node = *unvisited.back();
      unvisited.pop_back();
      for (const Input& input : node.inputs) {
        if (input.slot) visit(input.slot, node.order);
      }
    }
    std::stable_sort(parameters_.begin(), parameters_.end(), [](const auto& a, const auto& b) {
      return a->node->first_use < b->node->first_use;
    });
  }

  /// Starts on the parameters that no node up to `order` uses.
  void finish_parameters(std::uint64_t order) {
    for (; !parameters_.empty(); parameters_.pop_back()) {
      Slot& slot = *parameters_.back();
      if (order != 0 && slot.node->first_use <= order) return;
      slot.node->taken_in = id_;
      if (reduce_) {
        sums_.start(slot);
        continue;
      }
      // What outlasts the pass may share no memory with the seed or with another gradient.
      for (Tensor& term : slot.terms) {
        if (!term.sole_owner()) term = copy_of(term);
      }
    }
  }

  static Tensor take_gradient(Slot& slot, AxisSet pending) {
    if (slot.terms.empty()) {
      const Layout layout = with_pending(slot.distribution, pending).layout();
      return zeros(slot.mesh, slot.distribution.shape(), layout, slot.dtype);
    }
    slot.start_sum(pending).wait();
    return std::move(std::exchange(slot.terms, {})[0]);
  }

  /// The pending sums that can wait until after the node. Its input is no larger for it, or comes
  /// from a parameter, whose gradient is summed in the background.
  static AxisSet sums_to_carry(const Node& node) {
    if (!node.passes_sums) return 0;
    const Input& input = node.inputs[0];
    AxisSet pending = 0;
    for (const Slot& slot : node.results) {
      const bool grows = input.gradient.largest_tile() >
                         slot.distribution.largest_tile() * std::ssize(node.results);
      if (grows && !input.slot->node->is_parameter) return 0;
      for (const Tensor& term : slot.terms) {
        if (term.mesh() == slot.mesh) pending |= pending_set(term.distribution());
      }
    }
    return pending & replica_set(input.gradient) & replica_set(node.results[0].distribution);
  }

  void run(Node& node) {
    const TracedStep step(node.name, " backward");
    step_ = &step;
    Backward backward(*this, node);
    backward.carried_ = sums_to_carry(node);
    for (Slot& slot : node.results) {
      step.input(backward.gradients_.emplace_back(take_gradient(slot, backward.carried_)));
    }
    std::exchange(node.derivative, nullptr)(backward);
    // With these gone, a term that was passed straight on can be added to in place.
    backward.gradients_.clear();
    const std::vector<Input> inputs = std::exchange(node.inputs, {});
    for (auto& [input, term] : backward.terms_) {
      step.output(term);
      deliver(inputs[input].slot, std::move(term));
    }
    step_ = nullptr;
  }

  std::uint64_t id_;
  bool reduce_;
  std::vector<std::shared_ptr<Slot>> parameters_;  // The one that is complete soonest comes last.
  std::priority_queue<std::shared_ptr<Slot>, std::vector<std::shared_ptr<Slot>>, Earlier> queue_;
  LeafSums sums_;
  const TracedStep* step_ = nullptr;
};

}  // namespace autograd

bool Backward::wants(int input) const { return node_.inputs[input].slot != nullptr; }

Distribution Backward::distribution(int input) const {
  const Distribution& planned = node_.inputs[input].gradient;
  return with_pending(planned, pending_set(planned) | carried_);
}

void Backward::add(int input, const Tensor& term) {
  const Shape& shape = node_.inputs[input].gradient.shape();
  if (term.shape() != shape) {
    refuse(node_.name + " backward", {term},
           fmt::format("input {} has the shape {}", input, to_string(shape)));
  }
  if (wants(input)) terms_.emplace_back(input, detach(term));
}

Tensor Backward::fresh(int input) {
  Tensor term(node_.inputs[input].mesh, distribution(input), node_.inputs[input].dtype);
  add(input, term);
  return term;
}

Tensor Backward::fresh_or(int input, const Tensor& spare) {
  const Distribution wanted = distribution(input);
  const Mesh& mesh = node_.inputs[input].mesh;
  if (!spare.sole_owner() || spare.dtype() != node_.inputs[input].dtype ||
      !spare.tile().contiguous() || spare.tile().shape != wanted.box(mesh.rank()).shape) {
    return fresh(input);
  }
  Tensor term = spare.view(mesh, wanted, spare.tile());
  add(input, term);
  return term;
}

Backward::Target Backward::target(int input, bool dense) {
  const autograd::Input& edge = node_.inputs[input];
  if (edge.slot) {
    const auto term = pass_.writable_term(edge.slot, edge.mesh, distribution(input));
    if (term && (!dense || term->tile().contiguous())) {
      pass_.step().output(*term);
      return {*term, true};
    }
  }
  return {fresh(input), false};
}

void backward(const Tensor& result, const BackwardOptions& options) {
  const std::shared_ptr<autograd::Slot> root = autograd::slot_of(result);
  if (!root) refuse("backward", {result}, "it was not computed from a parameter");
  if (!options.seed && element_count(result.shape()) != 1) {
    refuse("backward", {result}, "without a seed it must have one element");
  }
  if (options.seed && options.seed->shape() != result.shape()) {
    refuse("backward", {result, *options.seed}, "the seed has another shape");
  }
  raise_deferred_faults(result.mesh());
  const NoGradient no_gradient;
  autograd::Pass pass(root, options);
  pass.deliver(root, options.seed ? detach(*options.seed)
                                  : full(result.mesh(), result.shape(), {}, 1, result.dtype()));
  pass.run();
}

}  // namespace shardmesh
