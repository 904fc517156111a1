#include "moe/reference.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/moe/dispatch.hpp"
#include "support/worlds.hpp"

using namespace testing;

TEST_CASE("gate, dispatch, experts and combine make the layer, forward and backward") {
  for (int seed = 100; seed < 130; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Problem problem = random_problem(dice);
    const sm::Group group = dice.flip() ? world() : cramped_world(64);
    const DType dtype = dice.one_of({DType::f64, DType::f32});
    const Share share(dice, problem, random_share(dice, group, problem.tokens),
                      moe::local_experts(group, problem.experts), dtype);

    const moe::Gate gate(group, share.x, share.weights.router, problem.mode, problem.options.gate,
                         share.mask);
    const moe::Dispatcher dispatcher(group, gate.routes());
    const sm::Shape shape{dispatcher.rows(), problem.width};
    const RandomArray inputs(dice, dtype, shape), outputs(dice, DType::f64, shape),
        output_gradients(dice, dtype, shape), input_gradients(dice, dtype, shape);
    dispatcher.dispatch(share.x, inputs.view.matrix());
    const moe::Experts experts(problem.options.kind, dispatcher.offsets(), inputs.view.matrix(),
                               share.weights.experts, outputs.view.matrix());
    dispatcher.combine(outputs.view.matrix(), share.y);

    const Values weight_gradients = dispatcher.combine_backward(
        outputs.view.matrix(), share.cotangent, output_gradients.view.matrix());
    experts.backward(inputs.view.matrix(), share.weights.experts, output_gradients.view.matrix(),
                     input_gradients.view.matrix(), share.gradients.experts);
    dispatcher.dispatch_backward(input_gradients.view.matrix(), share.gradients.tokens);
    Values router_gradient(problem.router.size());
    gate.backward(share.x, share.weights.router, weight_gradients, problem.coefficients,
                  share.gradients.tokens,
                  sm::row_major(router_gradient.data(), problem.width, problem.experts));
    all_reduce(group, std::span(router_gradient));
    assign(share.gradients.router, router_gradient);
    share.require_matches(gate, solve_by_einsums(problem), dtype == DType::f64 ? 1e-10 : 2e-5);
  }
}

TEST_CASE("a token crosses to a rank once, without padding") {
  const sm::Group group = world();
  const int next = (group.rank() + 1) % group.size();
  constexpr Index tokens = 10, width = 1000;
  moe::Routes routes{.experts = 2 * group.size(), .choices = 3};
  for (Index token = 0; token < tokens; ++token) {
    routes.expert.insert(routes.expert.end(), {2 * next + 1, moe::no_expert, 2 * next});
    routes.weight.insert(routes.weight.end(), {0.5, 7, 2});
  }
  const moe::Dispatcher dispatcher(group, routes);
  REQUIRE(std::vector(dispatcher.offsets().begin(), dispatcher.offsets().end()) ==
          std::vector<Index>{0, tokens, 2 * tokens});
  REQUIRE(dispatcher.rows_sent() == (group.size() > 1 ? tokens : 0));

  const std::vector<float> x(tokens * width, group.rank() + 1.0F);
  std::vector<float> y(x.size());
  std::vector<sm::BFloat16> rows(2 * x.size());
  const sm::Counters before = sm::comm_counters();
  dispatcher.dispatch(sm::row_major(x.data(), tokens, width),
                      sm::row_major(rows.data(), 2 * tokens, width));
  dispatcher.combine(sm::row_major(rows.data(), 2 * tokens, width),
                     sm::row_major(y.data(), tokens, width));
  const Index bytes = (sm::comm_counters() - before).bytes_sent;
  REQUIRE(bytes / (2 * width) == 2 * dispatcher.rows_sent());
  REQUIRE(y == std::vector(x.size(), 2.5F * x[0]));
}

TEST_CASE("bad routes and matrices raise on every rank") {
  const bool culprit = world().rank() == world().size() - 1;
  for (const int expert : {4, -2}) {
    REQUIRE_ERROR(moe::Dispatcher(world(), {4, 1, {0, culprit ? expert : 1}, {1, 1}}),
                  "token 1 goes to expert");
  }
  REQUIRE_ERROR(moe::Dispatcher(world(), {4, 2, {0, 1, 2}, {1, 1, 1}}), "are not 2 choices");
  const moe::Dispatcher dispatcher(world(), {4, 1, {0}, {1}});
  float x[2] = {}, rows[16];
  REQUIRE_ERROR(dispatcher.dispatch(sm::row_major(x, culprit ? 2 : 1, 1),
                                    sm::row_major(rows, dispatcher.rows(), 1)),
                "moe dispatch: the shape of the tokens' matrix is [2, 1], but must be [1, 1]");
  const Index falling[] = {0, 2, 1};
  REQUIRE_ERROR(moe::Experts(moe::ExpertKind::relu, falling, sm::row_major(x, 1, 1), {},
                             sm::row_major(rows, 1, 1)),
                "never fall");
  REQUIRE_ERROR(moe::parse_expert_kind("silu"), "expected one of relu, gelu, swiglu");
}
