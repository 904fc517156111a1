#include "shardmesh/moe/dispatch.hpp"

#include "core/fail.hpp"
#include "moe/checks.hpp"
#include "moe/parcels.hpp"

namespace shardmesh::moe {
namespace {

using detail::require_floats;

void check_routes(std::string_view operation, const Routes& routes) {
  const Index count = std::ssize(routes.expert);
  if (routes.experts < 1 || routes.experts > max_experts) {
    fail("{}: there are {} experts, but must be 1 to {}", operation, routes.experts, max_experts);
  }
  if (routes.choices < 1 || count % routes.choices != 0 || std::ssize(routes.weight) != count) {
    fail("{}: {} experts and {} weights are not {} choices for each token", operation, count,
         routes.weight.size(), routes.choices);
  }
  if (count > max_routes) {
    fail("{}: {} routes on one rank are more than {}", operation, count, max_routes);
  }
  for (Index route = 0; route < count; ++route) {
    if (routes.expert[route] < no_expert || routes.expert[route] >= routes.experts) {
      fail("{}: token {} goes to expert {}, but there are {}", operation, route / routes.choices,
           routes.expert[route], routes.experts);
    }
  }
}

void check_transfer(const detail::Plan& plan, std::string_view operation,
                    const ConstMatrix& of_tokens, std::initializer_list<ConstMatrix> of_experts) {
  const Index width = of_tokens.cols;
  detail::check_together(
      plan.group, operation,
      {{"the width", width},
       {"the type of the experts' matrix", static_cast<Index>(of_experts.begin()->dtype)}},
      [&] {
        require_floats(operation, "the tokens' matrix", of_tokens, {plan.tokens, width});
        for (const ConstMatrix& matrix : of_experts) {
          require_floats(operation, "the experts' matrix", matrix, {plan.rows(), width});
        }
      });
}

}  // namespace

Dispatcher::Dispatcher(const Group& group, const Routes& routes) {
  constexpr std::string_view operation = "moe dispatcher";
  detail::check_together(group, operation, {{"the number of experts", routes.experts}},
                         [&] { check_routes(operation, routes); });
  plan_ = std::make_shared<const detail::Plan>(group, routes);
}

std::span<const Index> Dispatcher::offsets() const { return plan_->offsets; }

Index Dispatcher::rows_sent() const { return plan_->parcels_sent(); }

void Dispatcher::dispatch(const ConstMatrix& tokens, const Matrix& expert_inputs) const {
  check_transfer(*plan_, "moe dispatch", tokens, {expert_inputs});
  const detail::Outward outward(*plan_, tokens, expert_inputs.dtype);
  outward.finish();
  outward.take({0, rows()}, expert_inputs);
}

void Dispatcher::dispatch_backward(const ConstMatrix& expert_input_gradients,
                                   const Matrix& token_gradients) const {
  check_transfer(*plan_, "moe dispatch backward", token_gradients, {expert_input_gradients});
  detail::Homeward(*plan_, expert_input_gradients, plan_->rows_of_parcel.plain())
      .finish(token_gradients);
}

void Dispatcher::combine(const ConstMatrix& expert_outputs, const Matrix& outputs) const {
  check_transfer(*plan_, "moe combine", outputs, {expert_outputs});
  detail::Homeward(*plan_, expert_outputs, plan_->rows_of_parcel.weighted()).finish(outputs);
}

std::vector<double> Dispatcher::combine_backward(const ConstMatrix& expert_outputs,
                                                 const ConstMatrix& output_gradients,
                                                 const Matrix& expert_output_gradients) const {
  check_transfer(*plan_, "moe combine backward", output_gradients,
                 {expert_output_gradients, expert_outputs});
  const detail::Outward outward(*plan_, output_gradients, expert_output_gradients.dtype);
  outward.finish();
  std::vector<double> of_rows(rows()), of_routes;
  outward.take_weighted({0, rows()}, expert_outputs, expert_output_gradients, of_rows);
  start_returning(*plan_, of_rows, of_routes).wait();
  return of_routes;
}

}  // namespace shardmesh::moe
