#include "shardmesh/moe/layer.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "moe/checks.hpp"
#include "moe/feed_forward.hpp"
#include "moe/parcels.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/moe/dispatch.hpp"

namespace shardmesh::moe {

using detail::OwnedMatrix;
using detail::Plan;
using detail::require_floats;
using detail::Task;

namespace {

std::vector<std::string> replica_axes(const Axes& axes) {
  std::vector<std::string> rest = axes.tokens;
  for (const std::string& axis : axes.experts) {
    if (std::erase(rest, axis) == 0) {
      fail("moe layer: the axis '{}' splits the experts, so it must split the tokens too", axis);
    }
  }
  return rest;
}

Group alone(const Group& group) {
  const int self[] = {group.rank()};
  return group.subgroup(self);
}

Index hidden_size(const ExpertWeights& weights) {
  return weights.out.shape.size() == 3 ? weights.out.shape[1] : 0;
}

/// Runs `action` over the rows of a batch of experts as they become available.
void run_on_arrival(const Plan& plan, const detail::Outward& outward, Range batch,
                    FunctionRef<void(const Task&)> action) {
  std::vector<Task> tasks = detail::tasks_of(plan.offsets, batch);
  std::erase_if(tasks, [](const Task& task) { return task.rows.empty(); });
  // Own tokens fill the first wait for a network. Later batches arrive behind the arithmetic, and
  // within a node there is no wait to fill, so there the weights are read only once.
  const bool waits =
      std::any_of(plan.inbound.begin() + 1, plan.inbound.end(), [&](const auto& lane) {
        return lane.needed[batch.end] > 0 && !plan.group.shares_memory_with(lane.peer);
      });
  if (batch.begin == 0 && waits) {
    std::vector<Task> own = tasks;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      own[index].rows.end = tasks[index].rows.begin += plan.own_rows[tasks[index].expert];
    }
    run_tasks(own, action);
  }
  outward.await(batch.end);
  run_tasks(tasks, action);
}

Request start_summing(Group group, View values) {
  if (group.size() == 1) co_return;
  if (values.contiguous()) {
    co_await start_all_reduce(group, values);
    co_return;
  }
  const Buffer buffer(values.bytes());
  const View dense(buffer.data(), values.dtype, values.shape, row_major_strides(values.shape));
  kernels::copy(values, dense);
  co_await start_all_reduce(group, dense);
  kernels::copy(dense, values);
}

}  // namespace

struct Pass::State {
  State(Gate routed, const Group& holders, ExpertKind expert_kind, DType precision,
        const ExpertWeights& weights)
      : gate(std::move(routed)),
        plan(holders, gate.routes()),
        kind(expert_kind),
        inputs(precision, plan.rows(), weights.in.shape[1]),
        saved(precision, plan.rows(), weights.in.shape[2]),
        outputs(precision, plan.rows(), inputs.cols) {}

  void forward(const ConstMatrix& tokens, const ExpertWeights& weights, const Matrix& results) {
    const detail::FeedForward network{kind, weights};
    const detail::Outward outward(plan, tokens, inputs.dtype);
    detail::Homeward homeward(plan, outputs, plan.rows_of_parcel.weighted());
    for (const Range batch : detail::batches_of(plan.offsets)) {
      run_on_arrival(plan, outward, batch, [&](const Task& task) {
        outward.take(task.rows, inputs.row_block(task.rows));
        network.forward(task.expert, inputs.row_block(task.rows), saved.row_block(task.rows),
                        outputs.row_block(task.rows));
      });
      homeward.release(batch.end);
    }
    homeward.finish(results);
    outward.finish();
  }

  /// All of backward but the router. Returns the gradients of the routes' weights. Calls
  /// `experts_done` as soon as `gradients.experts` are final.
  std::vector<double> backward(const ExpertWeights& weights, const ConstMatrix& result_gradients,
                               const Gradients& gradients, double beta,
                               FunctionRef<void()> experts_done) const {
    const detail::FeedForward network{kind, weights};
    const OwnedMatrix input_gradients(inputs.dtype, inputs.rows, inputs.cols);
    const detail::Outward outward(plan, result_gradients, inputs.dtype);
    detail::Homeward homeward(plan, input_gradients, plan.rows_of_parcel.plain());
    std::vector<double> of_rows(plan.rows()), of_routes;
    for (const Range batch : detail::batches_of(plan.offsets)) {
      const Index first = plan.offsets[batch.begin], rows = plan.offsets[batch.end] - first;
      const OwnedMatrix output_gradients(inputs.dtype, rows, inputs.cols);
      const OwnedMatrix saved_gradients(saved.dtype, rows, saved.cols);
      run_on_arrival(plan, outward, batch, [&](const Task& task) {
        const Range local = task.rows.relative_to(first);
        outward.take_weighted(task.rows, outputs.row_block(task.rows),
                              output_gradients.row_block(local), of_rows);
        network.backward_data(task.expert, saved.row_block(task.rows),
                              output_gradients.row_block(local), saved_gradients.row_block(local),
                              input_gradients.row_block(task.rows));
      });
      // The tokens' gradients travel behind the weights' gradients.
      homeward.release(batch.end);
      run_tasks(detail::tasks_of(plan.offsets, batch), [&](const Task& task) {
        const Range local = task.rows.relative_to(first);
        network.backward_weights(task.expert, inputs.row_block(task.rows),
                                 saved.row_block(task.rows), output_gradients.row_block(local),
                                 saved_gradients.row_block(local), gradients.experts, beta);
      });
    }
    Request returning = start_returning(plan, of_rows, of_routes);
    experts_done();
    homeward.finish(gradients.tokens);
    outward.finish();
    returning.wait();
    return of_routes;
  }

  /// The same on all ranks of one forward call, and seldom the same for two calls.
  std::uint64_t fingerprint() const {
    std::uint64_t word = 0;
    for (const Index routes : gate.load().routes) word = mix_bits(word + routes + 1);
    return word;
  }

  Gate gate;
  Plan plan;
  ExpertKind kind;
  OwnedMatrix inputs, saved, outputs;  // Of the experts.
};

const Gate& Pass::gate() const { return state_->gate; }

Index Pass::bytes_sent() const {
  const Plan& plan = state_->plan;
  const Index parcels = plan.parcels() - plan.inbound.front().parcels.size();
  return parcels * state_->inputs.cols * size_of(state_->inputs.dtype);
}

Layer::Layer(const Mesh& mesh, const Axes& axes, const LayerOptions& options)
    : batch_(mesh.group(axes.tokens)),
      holders_(mesh.group(axes.experts)),
      replicas_(mesh.group(replica_axes(axes))),
      options_(options) {}

Layer::Layer(const Group& group, const LayerOptions& options)
    : batch_(group), holders_(group), replicas_(alone(group)), options_(options) {}

Range Layer::local_experts(Index experts) const { return moe::local_experts(holders_, experts); }

Pass Layer::forward(const ConstMatrix& tokens, const Weights& weights, const Matrix& outputs,
                    const Mode& mode, Mask mask) const {
  constexpr std::string_view operation = "moe forward";
  Gate gate(batch_, tokens, weights.router, mode, options_.gate, mask);
  const DType precision = options_.precision.value_or(tokens.dtype);
  detail::check_together(
      batch_, operation,
      {{"the precision", static_cast<Index>(precision)},
       {"the kind of expert", static_cast<Index>(options_.kind)},
       {"the hidden size", hidden_size(weights.experts)}},
      [&] {
        if (!is_floating(precision))
          fail("{}: cannot compute in {}", operation, to_string(precision));
        require_floats(operation, "the outputs", outputs, {tokens.rows, tokens.cols});
        detail::require_weights(operation, options_.kind, weights.experts,
                                local_experts(weights.router.cols).size(), tokens.cols);
      });
  const auto state = std::make_shared<Pass::State>(std::move(gate), holders_, options_.kind,
                                                   precision, weights.experts);
  state->forward(tokens, weights.experts, outputs);
  return Pass(state);
}

void Layer::backward(const Pass& pass, const ConstMatrix& tokens, const Weights& weights,
                     const ConstMatrix& output_gradients, const Losses& loss_gradients,
                     const Gradients& gradients, Reduction reduction) const {
  constexpr std::string_view operation = "moe backward";
  const Pass::State& state = *pass.state_;
  const Index width = state.inputs.cols, held = state.plan.experts();
  const Shape token_shape{state.plan.tokens, width};
  const Shape router_shape{width, state.gate.routes().experts};
  detail::check_together(
      batch_, operation,
      {{"the reduction", static_cast<Index>(reduction)},
       {"the pass", static_cast<Index>(state.fingerprint())},
       {"the type of the router's gradient", static_cast<Index>(gradients.router.dtype)},
       {"the type of the gradient of 'in'", static_cast<Index>(gradients.experts.in.dtype)},
       {"the type of the gradient of 'out'", static_cast<Index>(gradients.experts.out.dtype)}},
      [&] {
        if (state.plan.group != holders_) fail("{}: the pass is of other ranks", operation);
        require_floats(operation, "the tokens", tokens, token_shape);
        require_floats(operation, "the outputs' gradients", output_gradients, token_shape);
        require_floats(operation, "the tokens' gradients", gradients.tokens, token_shape);
        require_floats(operation, "the router", weights.router, router_shape);
        require_floats(operation, "the router's gradient", gradients.router, router_shape);
        require_floats(operation, "the weight 'in'", weights.experts.in,
                       {held, width, state.saved.cols});
        detail::require_weights(operation, state.kind, weights.experts, held, width);
        detail::require_gradients(operation, weights.experts, gradients.experts);
      });

  const double beta = reduction == Reduction::accumulated ? 1 : 0;
  std::vector<Request> sums;
  const std::vector<double> weight_gradients =
      state.backward(weights.experts, output_gradients, gradients, beta, [&] {
        if (reduction != Reduction::summed) return;
        sums.push_back(start_summing(replicas_, gradients.experts.in));
        sums.push_back(start_summing(replicas_, gradients.experts.out));
      });
  const OwnedMatrix router_gradient(accumulator_of(gradients.router.dtype), width, router_shape[1]);
  state.gate.backward(tokens, weights.router, weight_gradients, loss_gradients, gradients.tokens,
                      router_gradient);
  if (reduction == Reduction::summed) all_reduce(batch_, router_gradient);
  kernels::axpby(1, router_gradient, beta, gradients.router);
  for (Request& sum : sums) sum.wait();
}

}  // namespace shardmesh::moe
