#include <cmath>

#include "moe/reference.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/worlds.hpp"

using namespace testing;

namespace {

/// A layer over all ranks, and this rank's share of a problem.
struct Run {
  Run(Dice& dice, const Problem& whole, sm::Range tokens, DType dtype = DType::f64)
      : problem(whole),
        layer(world(), problem.options),
        share(dice, problem, tokens, layer.local_experts(problem.experts), dtype) {}

  moe::Pass forward() const {
    return layer.forward(share.x, share.weights, share.y, problem.mode, share.mask);
  }
  void backward(const moe::Pass& pass, moe::Reduction reduction = moe::Reduction::summed) const {
    layer.backward(pass, share.x, share.weights, share.cotangent, problem.coefficients,
                   share.gradients, reduction);
  }
  Solution solve() const {
    const moe::Pass pass = forward();
    backward(pass);
    return share.solution(pass.gate());
  }

  const Problem& problem;
  moe::Layer layer;
  Share share;
};

double sum_over_ranks(double value) {
  all_reduce(world(), std::span(&value, 1));
  return value;
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

TEST_CASE("outputs and gradients match the paper's einsums on any mesh") {
  for (int seed = 0; seed < 90; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    Problem problem = random_problem(dice);
    const sm::Group ranks = dice.flip() ? world() : cramped_world(64);
    int data = static_cast<int>(dice.one_of({1, 1, 2, 3, ranks.size()}));
    if (ranks.size() % data != 0) data = 1;
    const sm::Mesh mesh(ranks, {{"data", data}, {"expert", ranks.size() / data}});
    const moe::Axes axes = dice.one_of<moe::Axes>({{{"data", "expert"}, {"expert"}},
                                                   {{"data", "expert"}, {"expert"}},
                                                   {{"expert", "data"}, {"expert"}},
                                                   {{"data", "expert"}, {"expert", "data"}},
                                                   {{"data", "expert"}, {}},
                                                   {{"expert"}, {"expert"}}});
    const DType dtype = dice.one_of({DType::f64, DType::f64, DType::f32, DType::f32, DType::bf16});
    if (dtype == DType::f32 && dice.flip()) problem.options.precision = DType::bf16;
    const DType precision = problem.options.precision.value_or(dtype);

    sm::set_thread_count(seed % 8 == 0 ? 2 : 1);
    const moe::Layer layer(mesh, axes, problem.options);
    const Share share(dice, problem, random_share(dice, mesh.group(axes.tokens), problem.tokens),
                      layer.local_experts(problem.experts), dtype);
    const moe::Pass pass = layer.forward(share.x, share.weights, share.y, problem.mode, share.mask);
    layer.backward(pass, share.x, share.weights, share.cotangent, problem.coefficients,
                   share.gradients);
    sm::set_thread_count(0);
    share.require_matches(pass.gate(), solve_by_einsums(problem),
                          precision == DType::f64   ? 1e-10
                          : precision == DType::f32 ? 2e-5
                                                    : 3e-2);
  }
}

TEST_CASE("gradients match finite differences") {
  for (int seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Problem problem(
        dice, 21, 7, 4, 5,
        {.gate = {.group_size = 8, .normalize = static_cast<moe::Normalize>(seed / 2)},
         .kind = static_cast<moe::ExpertKind>(seed % 3)});
    const sm::Range tokens = random_share(dice, world(), problem.tokens);
    const Run run(dice, problem, tokens);
    const Solution solution = run.solve();
    const auto check = [&](Values Problem::* input, const Values& gradient, sm::Range rows,
                           double copies) {
      const Values direction = dice.integers(std::ssize(problem.*input), -3, 3);
      const auto loss_at = [&](double step) {
        Problem moved = problem;
        for (std::size_t i = 0; i < direction.size(); ++i) (moved.*input)[i] += step * direction[i];
        const Run other(dice, moved, tokens);
        const moe::Losses losses = other.forward().gate().losses();
        return sum_over_ranks(dot(values_of(other.share.y), values_of(other.share.cotangent))) +
               problem.coefficients.balance * losses.balance + problem.coefficients.z * losses.z;
      };
      const Index row_size = rows.empty() ? 0 : std::ssize(gradient) / rows.size();
      const double slope = sum_over_ranks(dot(gradient, rows_of(direction, rows, row_size)));
      REQUIRE(std::abs((loss_at(1e-6) - loss_at(-1e-6)) / 2e-6 - slope / copies) < 1e-6);
    };
    check(&Problem::x, solution.x_gradient, tokens, 1);
    check(&Problem::router, solution.router_gradient, {0, problem.width}, world().size());
    check(&Problem::in, solution.in_gradient, run.share.own_experts, 1);
    check(&Problem::out, solution.out_gradient, run.share.own_experts, 1);
  }
}

TEST_CASE("passes are independent, repeat bit for bit, and can leave their gradients unreduced") {
  Dice dice(1);
  const Problem problem(dice, 50, 6, 5, 7), other(dice, 9, 6, 5, 7);
  const Run run(dice, problem, random_share(dice, world(), 50), DType::f32);
  const Run between(dice, other, even_share(9), DType::f32);
  const Solution summed = run.solve();
  const moe::Pass pass = run.forward(), later = between.forward();
  between.backward(later);
  run.backward(pass, moe::Reduction::partial);
  Solution partial = run.share.solution(pass.gate());
  REQUIRE(partial.y == summed.y);
  REQUIRE(partial.x_gradient == summed.x_gradient);
  REQUIRE(partial.in_gradient == summed.in_gradient);

  run.backward(pass, moe::Reduction::accumulated);
  Solution twice = run.share.solution(pass.gate());
  REQUIRE(twice.x_gradient == summed.x_gradient);
  for (const auto gradient :
       {&Solution::router_gradient, &Solution::in_gradient, &Solution::out_gradient}) {
    sm::kernels::scale(std::span(twice.*gradient), 0.5);
    REQUIRE(max_difference(twice.*gradient, partial.*gradient) < 1e-5);
  }
  all_reduce(world(), std::span(partial.router_gradient));
  REQUIRE(max_difference(partial.router_gradient, summed.router_gradient) < 1e-5);
}

TEST_CASE("experts without tokens get a gradient of zero") {
  Dice dice(2);
  Problem problem(dice, 12, 3, 4, 4, {.gate = {.capacity_factor = std::nullopt}});
  std::fill(problem.router.begin(), problem.router.end(), 0);
  const Run run(dice, problem, even_share(12));
  const Solution solution = run.solve();
  REQUIRE(solution.load.routes == std::vector<Index>{12, 12, 0, 0});
  const sm::Range held = run.share.own_experts;
  const sm::Range idle = intersect(held, {2, 4}).relative_to(held.begin);
  if (idle.empty()) return;
  REQUIRE(rows_of(solution.in_gradient, idle, 12) == Values(idle.size() * 12));
  REQUIRE(rows_of(solution.out_gradient, idle, 12) == Values(idle.size() * 12));
}

TEST_CASE("in evaluation a token's output is the same alone as in a batch") {
  Dice dice(3);
  Problem problem(dice, 300, 8, 4, 128);
  problem.mode = moe::Mode::evaluation();
  const Run batch(dice, problem, world().rank() == 0 ? sm::Range{0, 300} : sm::Range{});
  const moe::Load load = batch.forward().gate().load();
  REQUIRE((load.dropped == 0 && load.rejected == 0));
  for (const Index token : {0, 150, 299}) {
    const Run alone(dice, problem, {token, token + (world().rank() == 0)});
    (void)alone.forward();
    if (world().rank() != 0) continue;
    REQUIRE(max_difference(values_of(alone.share.y),
                           rows_of(values_of(batch.share.y), {token, token + 1}, 8)) < 1e-12);
  }
}

TEST_CASE("what a pass keeps follows the routed tokens") {
  const auto kept_by = [](Index tokens, Index experts, double factor) {
    Dice dice(4);
    const Problem problem(dice, tokens, 32, 4, experts, {.gate = {.capacity_factor = factor}});
    const Run run(dice, problem, even_share(tokens), DType::f32);
    const sm::PoolUsage before = sm::pool_usage();
    const moe::Pass pass = run.forward();
    return sum_over_ranks(sm::pool_usage().live - before.live);
  };
  REQUIRE(kept_by(600, 128, 1e6) == kept_by(600, 128, 128));
  REQUIRE(kept_by(6000, 8, 8) <= 10.5 * kept_by(600, 8, 8));
}

TEST_CASE("2048 experts work") {
  Dice dice(5);
  const Problem problem(dice, 10, 3, 2, 2048);
  const Run run(dice, problem, even_share(10));
  const moe::Pass pass = run.forward();
  run.backward(pass);
  run.share.require_matches(pass.gate(), solve_by_einsums(problem), 1e-10);
}

TEST_CASE("a NaN logit shows in the output, even where the experts are full") {
  for (const double poison : {NAN, INFINITY}) {
    Dice dice(6);
    Problem problem(dice, 40, 3, 4, 20, {.gate = {.capacity_factor = 0.01}});
    problem.x[38 * 3] = problem.x[39 * 3] = poison;
    const Run run(dice, problem, even_share(40), DType::f32);
    const Solution solution = run.solve();
    REQUIRE(std::isnan(solution.losses.balance));
    for (Index token = run.share.own_tokens.begin, i = 0; i < run.share.y.rows; ++token, ++i) {
      REQUIRE(std::isnan(solution.y[i * 3]) == (token >= 38));
    }
  }
}

TEST_CASE("a bad argument on one rank raises on all, and the layer still works") {
  Dice dice(7);
  const Problem problem(dice, 30, 3, 4, 6);
  const Run run(dice, problem, even_share(30));
  const Share& share = run.share;
  const bool culprit = world().rank() == world().size() - 1;
  const sm::Matrix narrow = share.y.col_block({0, culprit ? 2 : 3});
  REQUIRE_ERROR(run.layer.forward(share.x, share.weights, narrow, problem.mode),
                "moe forward: the shape of the outputs is");
  moe::Weights swapped = share.weights;
  if (culprit) std::swap(swapped.experts.in, swapped.experts.out);
  REQUIRE_ERROR(run.layer.forward(share.x, swapped, share.y, problem.mode), "the weight 'out'");
  REQUIRE_ERROR(moe::Layer(world(), {.precision = DType::i32})
                    .forward(share.x, share.weights, share.y, problem.mode),
                "cannot compute in i32");

  const moe::Pass pass = run.forward();
  REQUIRE_ERROR(run.layer.backward(pass, share.x, share.weights, narrow, {}, share.gradients),
                "moe backward: the shape of the outputs' gradients is");
  if (world().size() > 1) {
    const moe::Pass other =
        run.layer.forward(share.x, share.weights, share.y, moe::Mode::evaluation());
    REQUIRE_ERROR(run.backward(culprit ? other : pass), "the ranks differ in the pass");
  }
  run.solve();
  share.require_matches(pass.gate(), solve_by_einsums(problem), 1e-10);

  const sm::Mesh mesh(world(), {{"data", 1}, {"expert", world().size()}});
  REQUIRE_ERROR(moe::Layer(mesh, {{"data"}, {"expert"}}), "must split the tokens too");
  REQUIRE_ERROR(moe::Layer(mesh, {{"data", "exprt"}, {}}), "exprt");
}

TEST_CASE("the bytes reported are the bytes sent, but for the routes") {
  Dice dice(8);
  const Problem problem(dice, 60, 2000, 1, 6);
  const Run run(dice, problem, even_share(60), DType::f32);
  const sm::Counters before = sm::comm_counters();
  const moe::Pass pass = run.forward();
  const Index extra = (sm::comm_counters() - before).bytes_sent - pass.bytes_sent();
  const Index one_row = problem.width * 4;
  REQUIRE((extra >= 0 && extra < one_row));
}
