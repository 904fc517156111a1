#include "moe/problem.hpp"

#include <cmath>

#include "support/worlds.hpp"

namespace testing {
namespace {

Values fractions(Dice& dice, Index count, double largest) {
  Values values = dice.integers(count, -64, 64);
  for (double& value : values) value *= largest / 64;
  return values;
}

}  // namespace

Problem::Problem(Dice& dice, Index token_count, Index model_width, Index hidden_size,
                 Index expert_count, const moe::LayerOptions& layer_options)
    : tokens(token_count),
      width(model_width),
      hidden(hidden_size),
      experts(expert_count),
      options(layer_options),
      mode(moe::Mode::training(sm::RandomKey(dice.between(0, 1000)))),
      x(fractions(dice, tokens * width, 1)),
      router(fractions(dice, width * experts, 1)),
      in(fractions(dice, experts * width * in_cols(), 0.5)),
      out(fractions(dice, experts * hidden * width, 0.5)),
      cotangent(fractions(dice, tokens * width, 1)) {}

Problem random_problem(Dice& dice) {
  const bool many_tokens = dice.between(0, 9) == 0, wide = !many_tokens && dice.between(0, 5) == 0;
  const Index experts = dice.one_of({1, 2, 3, 4, 5, 7, 8, 19, 40});
  moe::LayerOptions options{.kind = static_cast<moe::ExpertKind>(dice.between(0, 2))};
  moe::GateOptions& gate = options.gate;
  gate.choices = static_cast<int>(std::min<Index>(experts, dice.one_of({1, 2, 2, 2, 3, 4})));
  gate.group_size = dice.one_of({0, 0, 1, 4, 7, 16, 1000});
  gate.capacity_factor = dice.one_of<std::optional<double>>({0.5, 1.0, 1.0, 1.25, std::nullopt});
  gate.evaluation_capacity_factor = dice.one_of<std::optional<double>>({0.75, std::nullopt});
  gate.min_capacity = dice.one_of({1, 1, 4});
  gate.later_choices = static_cast<moe::LaterChoices>(dice.between(0, 2));
  gate.normalize = static_cast<moe::Normalize>(dice.between(0, 2));
  const Index tokens = many_tokens ? dice.between(500, 900) : dice.between(0, 40);
  const Index width = dice.between(1, wide ? 40 : 5), hidden = dice.between(1, wide ? 20 : 4);
  Problem problem(dice, tokens, width, hidden, experts, options);
  if (dice.between(0, 4) == 0) problem.mode = moe::Mode::evaluation();
  if (dice.between(0, 2) == 0) {
    for (Index token = 0; token < tokens; ++token) {
      problem.mask.push_back(dice.between(0, 2) != 0);
      if (problem.mask.back() == 0) std::fill_n(&problem.x[token * width], width, NAN);
    }
  }
  return problem;
}

sm::Range random_share(Dice& dice, const sm::Group& group, Index tokens) {
  std::vector<Index> cuts{0, tokens};
  for (int rank = 1; rank < group.size(); ++rank) {
    cuts.push_back(dice.between(0, 4) == 0 ? cuts.back() : dice.between(0, tokens));
  }
  std::sort(cuts.begin(), cuts.end());
  return {cuts[group.rank()], cuts[group.rank() + 1]};
}

sm::Range even_share(Index tokens) {
  return sm::balanced_part({0, tokens}, world().size(), world().rank());
}

Values rows_of(const Values& all, sm::Range rows, Index row_size) {
  return {all.begin() + rows.begin * row_size, all.begin() + rows.end * row_size};
}

Share::Share(Dice& dice, const Problem& problem, sm::Range token_range, sm::Range expert_range,
             DType dtype)
    : own_tokens(token_range), own_experts(expert_range) {
  const auto blank = [&](const sm::Shape& shape) {
    return arrays_.emplace_back(dice, dtype, shape).view;
  };
  const auto filled = [&](const Values& all, sm::Range rows, const sm::Shape& shape) {
    const sm::View view = blank(shape);
    assign(view, rows_of(all, rows, rows.empty() ? 0 : view.size() / rows.size()));
    return view;
  };
  const sm::Shape of_tokens{own_tokens.size(), problem.width};
  const sm::Shape of_router{problem.width, problem.experts};
  const sm::Shape of_in{own_experts.size(), problem.width, problem.in_cols()};
  const sm::Shape of_out{own_experts.size(), problem.hidden, problem.width};
  x = filled(problem.x, own_tokens, of_tokens).matrix();
  cotangent = filled(problem.cotangent, own_tokens, of_tokens).matrix();
  y = blank(of_tokens).matrix();
  weights = {filled(problem.router, {0, problem.width}, of_router).matrix(),
             {filled(problem.in, own_experts, of_in), filled(problem.out, own_experts, of_out)}};
  gradients = {blank(of_tokens).matrix(), blank(of_router).matrix(), {blank(of_in), blank(of_out)}};
  if (!problem.mask.empty()) mask = std::span(problem.mask).subspan(own_tokens.begin, x.rows);
}

Solution Share::solution(const moe::Gate& gate) const {
  return {values_of(y),
          values_of(gradients.tokens),
          values_of(gradients.router),
          values_of(gradients.experts.in),
          values_of(gradients.experts.out),
          gate.losses(),
          gate.load()};
}

void Share::require_matches(const moe::Gate& gate, const Solution& whole, double tolerance) const {
  const auto error = [](const Values& actual, const Values& all, sm::Range rows) {
    double largest = 1;
    for (const double value : all) largest = std::max(largest, std::abs(value));
    const Index row_size = rows.empty() ? 0 : std::ssize(actual) / rows.size();
    return max_difference(actual, rows_of(all, rows, row_size)) / largest;
  };
  const Solution own = solution(gate);
  REQUIRE(own.load.tokens == whole.load.tokens);
  REQUIRE(own.load.routes == whole.load.routes);
  REQUIRE(std::abs(own.load.dropped - whole.load.dropped) < 1e-12);
  REQUIRE(std::abs(own.load.rejected - whole.load.rejected) < 1e-12);
  const double router_tolerance = std::min(tolerance, 1e-5);
  REQUIRE(std::abs(own.losses.balance - whole.losses.balance) <=
          router_tolerance * whole.losses.balance);
  REQUIRE(std::abs(own.losses.z - whole.losses.z) <= router_tolerance * (1 + whole.losses.z));
  REQUIRE(error(own.y, whole.y, own_tokens) <= tolerance);
  REQUIRE(error(own.x_gradient, whole.x_gradient, own_tokens) <= tolerance);
  REQUIRE(error(own.router_gradient, whole.router_gradient, {0, x.cols}) <= tolerance);
  REQUIRE(error(own.in_gradient, whole.in_gradient, own_experts) <= tolerance);
  REQUIRE(error(own.out_gradient, whole.out_gradient, own_experts) <= tolerance);
}

}  // namespace testing
