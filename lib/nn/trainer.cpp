#include "shardmesh/nn/trainer.hpp"

#include <charconv>
#include <cmath>

#include "core/fail.hpp"
#include "nn/residuals.hpp"
#include "shardmesh/io/checkpoint.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

ParameterReducer make_reducer(const Parameters& parameters, const TrainerOptions& options) {
  if (!(options.dropout >= 0 && options.dropout < 1)) {
    fail("the dropout rate must be at least 0 and below 1, not {}", options.dropout);
  }
  if (!(options.balance >= 0 && std::isfinite(options.balance))) {
    fail("the weight of the balance loss must be finite and at least 0, not {}", options.balance);
  }
  const bool exact = std::holds_alternative<Dense>(options.method);
  if (!exact && parameters.options().scatter_gradients) {
    fail("compressed gradients need parameters without scatter_gradients");
  }
  std::vector<Tensor> weights;
  for (const Parameter& parameter : parameters.all()) weights.push_back(parameter.weights);
  return {weights,
          data_axes(parameters),
          options.method,
          {.reducer = {.seed = RandomKey(options.seed).bits(0)}}};
}

}  // namespace

Trainer::Trainer(const Parameters& parameters, const TrainerOptions& options)
    : parameters_(parameters),
      options_(options),
      optimizer_(parameters, options.optimizer),
      reducer_(make_reducer(parameters, options)) {}

StepReport Trainer::step(Index parts, FunctionRef<Objective(Index, const Mode&)> objective) {
  const Index number = steps_ + 1;
  const Mode mode{RandomKey(options_.seed).fork(number), options_.dropout, options_.recompute};
  StepReport report{.rate = options_.optimizer.rate.at(number)};
  for (Index part = 0; part < parts; ++part) {
    Objective result = objective(part, mode.fork(part));
    const Tensor total =
        result.balance_loss ? result.loss + *result.balance_loss * options_.balance : result.loss;
    backward(total * result.share, {.reduce = part + 1 == parts, .reducer = &reducer_});
    report.loss += result.share * item(result.loss);
    report.loads = std::move(result.loads);
  }
  report.reduction = reducer_.stats();
  if (!std::isfinite(report.loss)) {
    for (const Parameter& parameter : parameters_.all()) clear_gradient(parameter.weights);
    fail("the loss is {} at step {}", report.loss, number);
  }
  report.gradient_norm = optimizer_.step(number);
  if (!std::isfinite(report.gradient_norm)) {
    fail("the gradient's norm is {} at step {}", report.gradient_norm, number);
  }
  steps_ = number;
  return report;
}

void Trainer::save(const std::filesystem::path& folder, Metadata metadata) const {
  NamedTensors tensors = parameters_.state();
  tensors.merge(optimizer_.state());
  std::vector<ReducerState> states = reducer_.state();
  if (keeps_residuals(options_.method)) tensors.merge(residual_views(parameters_, states));
  metadata["step"] = std::to_string(steps_);
  save_checkpoint(parameters_.mesh().group(), folder, tensors, metadata);
}

void Trainer::restore(const StoredTensors& checkpoint) {
  const auto found = checkpoint.metadata().find("step");
  const std::string step = found == checkpoint.metadata().end() ? "" : found->second;
  Index steps = -1;
  std::from_chars(step.data(), step.data() + step.size(), steps);
  if (steps < 0) fail("the checkpoint does not say at which step it was saved");
  parameters_.restore(checkpoint);
  for (const auto& [name, moment] : optimizer_.state()) checkpoint.read(name, moment);
  std::vector<ReducerState> states = reducer_.state();
  for (ReducerState& state : states) state.steps = steps;
  if (keeps_residuals(options_.method)) {
    for (const auto& [name, residual] : residual_views(parameters_, states)) {
      read_residual(checkpoint, name, residual);
    }
  }
  reducer_.restore(states);
  steps_ = steps;
}

}  // namespace shardmesh::nn
