#include "ops/graph.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "shardmesh/kernels/elementwise.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "tensor/move.hpp"

namespace shardmesh {
namespace autograd {
namespace {

/// Starts to bring `term` to another distribution, and replaces it with the result.
Request start_moving(Tensor& term, const Mesh& mesh, const Distribution& to) {
  const bool one_mesh = term.mesh() == mesh;
  if (one_mesh && (pending_set(term.distribution()) & ~pending_set(to)) == 0) {
    term = viewed_or_moved(term, to);
    return {};
  }
  const bool in_place = one_mesh && term.sole_owner() && term.tile().contiguous() &&
                        same_tiles(mesh, with_pending(term.distribution(), 0), with_pending(to, 0));
  const Tensor from = term;
  term = in_place ? from.view(mesh, to, from.tile()) : Tensor(mesh, to, from.dtype());
  return start_assign(term, from);
}

}  // namespace

void Slot::backward(const Tensor& result) { shardmesh::backward(result); }

Tensor* Slot::term_like(const Mesh& on, const Distribution& like) {
  for (Tensor& term : terms) {
    if (term.mesh() == on && same_tiles(on, term.distribution(), like)) return &term;
  }
  return nullptr;
}

void Slot::add(Tensor term) {
  Tensor* const sum = term_like(term.mesh(), term.distribution());
  if (sum == nullptr && term.dtype() == dtype) return terms.push_back(std::move(term));
  if (sum == nullptr) {
    kernels::copy(term.tile(),
                  terms.emplace_back(term.mesh(), term.distribution(), dtype).mutable_tile());
  } else if (sum->sole_owner()) {
    kernels::combine(term.tile(), sum->mutable_tile(), Combine::sum);
  } else {
    const bool reusable = term.sole_owner() && term.dtype() == dtype;
    const Tensor total = reusable ? term.view(sum->mesh(), sum->distribution(), term.tile())
                                  : Tensor(sum->mesh(), sum->distribution(), dtype);
    kernels::binary(kernels::Binary::add, sum->tile(), term.tile(), total.mutable_tile());
    *sum = total;
  }
}

Request Slot::start_sum(AxisSet pending) {
  const Distribution wanted = with_pending(distribution, pending);
  if (terms.size() == 1) return start_moving(terms[0], mesh, wanted);
  for (Tensor& term : std::exchange(terms, {})) {
    start_moving(term, mesh, wanted).wait();
    add(std::move(term));
  }
  return {};
}

Node::Node(std::string operation) : name(std::move(operation)) {
  thread_local std::uint64_t made = 0;
  order = ++made;
}

Node::~Node() {
  // A long chain is taken apart in a loop, as recursion would overflow the stack.
  std::vector<Input> loose = std::move(inputs);
  derivative = nullptr;
  while (!loose.empty()) {
    const std::shared_ptr<Slot> slot = std::move(loose.back().slot);
    loose.pop_back();
    if (!slot || slot.use_count() > 1) continue;
    std::vector<Input>& next = slot->node->inputs;
    loose.insert(loose.end(), std::move_iterator(next.begin()), std::move_iterator(next.end()));
    next.clear();
  }
}

void attach(const std::shared_ptr<Node>& node, std::span<Tensor> results) {
  node->results.reserve(results.size());
  for (Tensor& result : results) {
    Slot& slot = node->results.emplace_back(*node, result, with_pending(result.distribution(), 0));
    if (is_floating(result.dtype())) result = result.with_history({node, &slot});
  }
}

std::shared_ptr<Slot> parameter_slot(std::string_view operation, const Tensor& tensor) {
  std::shared_ptr<Slot> slot = slot_of(tensor);
  if (!slot || !slot->node->is_parameter) refuse(operation, {tensor}, "it is not a parameter");
  return slot;
}

}  // namespace autograd

Tensor parameter(const Tensor& values, const std::optional<Layout>& gradient_layout) {
  if (!is_floating(values.dtype())) {
    refuse("parameter", {values}, "its type is not floating-point");
  }
  if (!values.layout().pending.empty() || (gradient_layout && !gradient_layout->pending.empty())) {
    refuse("parameter", {values}, "neither it nor its gradient can be a pending sum");
  }
  const auto node = std::make_shared<autograd::Node>("parameter");
  node->is_parameter = true;
  Tensor result = values;
  attach(node, std::span(&result, 1));
  if (gradient_layout) {
    node->results[0].distribution = {values.mesh().shape(), values.shape(), *gradient_layout};
  }
  return result;
}

std::optional<Tensor> gradient(const Tensor& parameter) {
  const auto slot = autograd::parameter_slot("gradient", parameter);
  if (slot->terms.empty()) return std::nullopt;
  slot->start_sum().wait();
  Tensor& sum = slot->terms[0];
  if (!sum.tile().contiguous() || sum.read_only()) sum = copy_of(sum);
  return sum;
}

void clear_gradient(const Tensor& parameter) {
  autograd::parameter_slot("clear_gradient", parameter)->terms.clear();
}

NoGradient::NoGradient()
    : outer_(static_cast<std::uint8_t>(std::exchange(autograd::mode(), autograd::Mode::off))) {}

NoGradient::~NoGradient() { autograd::mode() = static_cast<autograd::Mode>(outer_); }

}  // namespace shardmesh
