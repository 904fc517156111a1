#include "shardmesh/ops/operation.hpp"

#include <fmt/ranges.h>

#include "core/fail.hpp"
#include "ops/graph.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "tensor/faults.hpp"
#include "tensor/move.hpp"
#include "tensor/plan_cache.hpp"

namespace shardmesh {
namespace {

struct KeptPlan {
  Rule rule;
  std::vector<Distribution> operands;
  OperationPlan plan;
};

std::shared_ptr<const OperationPlan> plan_for(const Rule& rule, std::span<const Tensor> operands) {
  require_one_mesh(rule.name, operands);
  const std::hash<std::string> hash_of;
  std::uint64_t hash = mix_in(hash_of(rule.name), hash_of(rule.signature));
  for (const Tensor& operand : operands) hash = mix_in(hash, operand.distribution().hash());
  if (rule.result_shape) {
    for (const Index size : *rule.result_shape) hash = mix_in(hash, size);
  }
  for (const char letter : rule.loose) hash = mix_in(hash, letter);

  const auto suits = [&](const KeptPlan& kept) {
    return kept.rule == rule && have_distributions(operands, kept.operands);
  };
  const auto make = [&] {
    KeptPlan kept{rule, distributions_of(operands)};
    try {
      kept.plan = plan_operation(rule, kept.operands);
    } catch (const Error& error) {
      refuse(rule.name, operands, error.what());
    }
    return kept;
  };
  thread_local PlanCache<KeptPlan> cache;
  std::shared_ptr<const KeptPlan> kept = cache.find(hash, suits, make);
  const OperationPlan* plan = &kept->plan;
  return {std::move(kept), plan};
}

/// Whether two handles are of one tensor. Only what is the same on all ranks may decide.
bool same_tensor(const Tensor& a, const Tensor& b) {
  return &a.distribution() == &b.distribution();
}

std::string described(std::span<const Tensor> operands) {
  std::vector<std::string> names;
  for (const Tensor& operand : operands) names.push_back(to_string(operand));
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, " and "));
}

}  // namespace

void refuse(std::string_view operation, std::span<const Tensor> operands, std::string_view fault) {
  fail("{} of {}: {}", operation, described(operands), fault);
}

Call::Call(const Rule& rule, std::span<const Tensor> operands)
    : name_(rule.name),
      step_(name_),
      plan_(plan_for(rule, operands)),
      linear_(rule.linearity != Linearity::none && operands.size() == 1) {
  take(operands);
}

Call::Call(std::string_view name, std::span<const Tensor> operands,
           std::shared_ptr<const OperationPlan> plan)
    : name_(name), step_(name_), plan_(std::move(plan)) {
  require_one_mesh(name, operands);
  take(operands);
}

void Call::take(std::span<const Tensor> operands) {
  inputs_.reserve(operands.size());
  bool has_history = false;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Tensor& operand = operands[index];
    const Distribution& planned = plan_->inputs[index];
    step_.input(operand);
    has_history |= operand.history() != nullptr;
    const bool repeated =
        index > 0 && same_tensor(operand, operands[0]) && planned == plan_->inputs[0];
    inputs_.push_back(repeated ? inputs_[0] : viewed_or_moved(operand, planned));
  }
  if (!has_history || autograd::mode() == autograd::Mode::off) return;
  for (const Tensor& operand : operands) histories_.push_back(operand.history());
}

void Call::report_fault(std::optional<std::string> fault) const {
  if (fault) fault = fmt::format("{} of {}: {}", name_, described(inputs_), *fault);
  defer_fault(input().mesh(), std::move(fault));
}

std::vector<Tensor> Call::finish_all(std::vector<Tensor> results, Derivative derivative) {
  for (const Tensor& result : results) step_.output(result);
  if (!records()) return results;
  const auto node = std::make_shared<autograd::Node>(name_);
  node->inputs.reserve(inputs_.size());
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    node->inputs.push_back({std::static_pointer_cast<autograd::Slot>(histories_[index]),
                            input().mesh(), plan_->gradients[index], inputs_[index].dtype()});
  }
  node->passes_sums = linear_;
  if (autograd::mode() == autograd::Mode::full) node->derivative = std::move(derivative);
  attach(node, results);
  return results;
}

Peers::Peers(const Tensor& tensor, std::span<const int> dims) : mesh_(tensor.mesh()) {
  for (const int dim : dims) {
    const Distribution& distribution = tensor.distribution();
    for (const int axis : distribution.axes(dim_index("Peers", distribution, dim))) {
      if (mesh_.shape().axes()[axis].size > 1) axes_.push_back(axis);
    }
  }
}

void Peers::all_reduce(const View& values, Combine how) const {
  if (axes_.empty()) return;
  start_combine(mesh_, axis_set(axes_), values, how, "partial results").wait();
}

void Peers::all_gather(const ConstView& mine, const View& all) const {
  const View flat(all.data, all.dtype, all.size());
  exchange("all-gather", [&](Exchange& transfers) {
    for (int peer = 0; peer < size(); ++peer) {
      transfers.send(peer, mine);
      transfers.receive(peer, flat.part({peer * mine.size(), (peer + 1) * mine.size()}));
    }
  });
}

void Peers::exchange(std::string_view kind, FunctionRef<void(Exchange&)> post) const {
  std::vector<std::string> names;
  names.reserve(axes_.size());
  for (const int axis : axes_) names.push_back(mesh_.shape().axes()[axis].name);
  if (!names.empty()) raise_deferred_faults(mesh_);
  Exchange transfers(mesh_.group(names), kind);
  post(transfers);
  transfers.all().wait();
  if (!names.empty() && TracedStep::wanted()) {
    TracedStep::add({std::string(kind), names, transfers.bytes_sent(), "partial results"});
  }
}

}  // namespace shardmesh
