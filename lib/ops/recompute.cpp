#include <unordered_set>

#include "core/fail.hpp"
#include "ops/graph.hpp"
#include "shardmesh/ops/autograd.hpp"

namespace shardmesh {
namespace {

using namespace autograd;
using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

std::vector<Tensor> call_in(Mode wanted, const Function& function,
                            const std::vector<Tensor>& inputs) {
  const NoGradient restores_the_mode;
  mode() = wanted;
  return function(inputs);
}

Input input_for(const std::shared_ptr<Slot>& slot) {
  return {slot, slot->mesh, slot->distribution, slot->dtype};
}

/// The parameters, and the results of nodes before `start`, that `results` came from.
std::vector<Input> outside_sources(const std::vector<Tensor>& results, std::uint64_t start) {
  std::vector<Input> sources;
  std::vector<std::shared_ptr<Slot>> unvisited;
  std::unordered_set<const Slot*> seen;
  const auto visit = [&](const std::shared_ptr<Slot>& slot) {
    if (slot && seen.insert(slot.get()).second) unvisited.push_back(slot);
  };
  for (const Tensor& result : results) visit(slot_of(result));
  while (!unvisited.empty()) {
    const std::shared_ptr<Slot> slot = std::move(unvisited.back());
    unvisited.pop_back();
    if (slot->node->is_parameter || slot->node->order < start) {
      sources.push_back(input_for(slot));
      continue;
    }
    for (const Input& input : slot->node->inputs) visit(input.slot);
  }
  return sources;
}

}  // namespace

std::vector<Tensor> recompute(Function function, std::vector<Tensor> inputs) {
  if (mode() == Mode::off) return function(inputs);
  const auto node = std::make_shared<Node>("recompute");
  std::vector<Tensor> results = call_in(Mode::outline, function, inputs);
  node->inputs = outside_sources(results, node->order);
  if (node->inputs.empty()) return results;
  attach(node, results);
  if (mode() == Mode::outline) return results;

  // The node is alive whenever its derivative runs. What is recomputed becomes its further inputs.
  node->derivative = [&self = *node, function = std::move(function),
                      inputs = std::move(inputs)](Backward& backward) {
    const std::vector<Tensor> again = call_in(Mode::full, function, inputs);
    if (again.size() != self.results.size()) {
      fail("recompute: the function returned {} tensors, and then {}", self.results.size(),
           again.size());
    }
    for (int index = 0; index < std::ssize(again); ++index) {
      if (!again[index].history()) continue;
      self.inputs.push_back(input_for(slot_of(again[index])));
      backward.add(static_cast<int>(self.inputs.size()) - 1, backward.gradient(index));
    }
  };
  return results;
}

Tensor recompute(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  const auto on_lists = [function = std::move(function)](const std::vector<Tensor>& inputs) {
    return std::vector{function(inputs[0])};
  };
  return recompute(Function(on_lists), std::vector{input})[0];
}

}  // namespace shardmesh
