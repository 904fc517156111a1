#include <cmath>

#include "moe/problem.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "support/worlds.hpp"

using namespace testing;

namespace {

const moe::Mode training = moe::Mode::training(sm::RandomKey(1));

/// Routes `tokens` tokens, spread evenly, that all have these logits.
moe::Gate gate_alike(Index tokens, const std::vector<float>& logits,
                     const moe::GateOptions& options = {}, const moe::Mode& mode = training) {
  const std::vector<float> ones(even_share(tokens).size(), 1);
  return {world(), sm::row_major(ones.data(), std::ssize(ones), 1),
          sm::row_major(logits.data(), 1, std::ssize(logits)), mode, options};
}

constexpr moe::GateOptions dropless{.capacity_factor = std::nullopt};

}  // namespace

TEST_CASE("a uniform router has the documented losses") {
  for (const Index group_size : {0, 5}) {
    const moe::Losses losses = gate_alike(24, {0, 0, 0, 0}, {.group_size = group_size}).losses();
    REQUIRE(std::abs(losses.balance - 1.0 / 16) < 1e-7);
    REQUIRE(std::abs(losses.z - std::log(4) * std::log(4)) < 1e-6);
  }
  const moe::Gate empty = gate_alike(0, {0, 0});
  REQUIRE((empty.losses().balance == 0 && empty.losses().z == 0 && empty.load().dropped == 0));
}

TEST_CASE("capacity is rounded up, and may be more than the tokens") {
  using Loads = std::vector<Index>;
  REQUIRE(gate_alike(3, {0, 0}, {.capacity_factor = 4}).load().routes == Loads{3, 3});
  REQUIRE(gate_alike(1, std::vector<float>(64)).load().dropped == 0);
  const moe::Load load = gate_alike(10, {0, 0, 0, 0}, {.group_size = 5}).load();
  REQUIRE(load.routes == Loads{6, 6, 0, 0});
  REQUIRE(load.dropped == 0.4);
  REQUIRE(gate_alike(100, {0, 0, 0, 0}, {.capacity_factor = 1.1}).load().routes[0] == 55);
  REQUIRE(gate_alike(9, {0, 0}, {.capacity_factor = INFINITY}).load().dropped == 0);
}

TEST_CASE("later choices are kept, or drawn, as often as their weights say") {
  const std::vector<float> logits{std::log(0.2F), std::log(0.7F), std::log(0.1F)};
  const moe::Load random = gate_alike(20000, logits, dropless).load();
  REQUIRE(random.routes[1] == 20000);
  REQUIRE(std::abs(random.routes[0] - 20000 * 2 * 0.2 / 0.9) < 300);
  moe::GateOptions options = dropless;
  options.later_choices = moe::LaterChoices::sampled;
  const moe::Load sampled = gate_alike(20000, logits, options).load();
  REQUIRE(sampled.routes[0] + sampled.routes[2] == 20000);
  REQUIRE(std::abs(sampled.routes[2] - 20000 / 3.0) < 300);
  for (const auto rule : {moe::LaterChoices::random, moe::LaterChoices::sampled}) {
    REQUIRE(
        gate_alike(50, logits, {.later_choices = rule}, moe::Mode::evaluation()).load().routes ==
        std::vector<Index>{50, 50, 0});
  }
}

TEST_CASE("extreme logits give distinct experts and finite weights") {
  for (const auto rule : {moe::LaterChoices::always, moe::LaterChoices::sampled}) {
    const moe::Gate gate =
        gate_alike(6, {-INFINITY, -1e30F, 1e30F, -INFINITY},
                   {.choices = 4, .later_choices = rule, .normalize = moe::Normalize::after_drops});
    REQUIRE(gate.load().routes == std::vector<Index>{6, 6, 6, 6});
    const moe::Routes& routes = gate.routes();
    REQUIRE(std::vector(routes.expert.begin(), routes.expert.begin() + 4) ==
            std::vector{2, 1, 0, 3});
    REQUIRE(rows_of(routes.weight, {0, 1}, 4) == Values{1, 0, 0, 0});
  }
}

TEST_CASE("padding takes no capacity and changes nothing") {
  Dice dice(1);
  const Problem problem(dice, 6, 5, 1, 4, {.gate = {.capacity_factor = 0.6}});
  const auto router = sm::row_major(problem.router.data(), 5, 4);
  const sm::Range own = even_share(6);
  const moe::Gate alone(world(), sm::row_major(problem.x.data(), 6, 5).row_block(own), router,
                        training, problem.options.gate);
  const Index padding = even_share(10).size();
  Values x = rows_of(problem.x, own, 5);
  x.insert(x.begin(), padding * 5, NAN);
  std::vector<std::uint8_t> mask(padding, 0);
  mask.resize(padding + own.size(), 1);
  const moe::Gate padded(world(), sm::row_major(x.data(), std::ssize(mask), 5), router, training,
                         problem.options.gate, mask);
  moe::Routes expected = alone.routes();
  expected.expert.insert(expected.expert.begin(), 2 * padding, moe::no_expert);
  expected.weight.insert(expected.weight.begin(), 2 * padding, 0);
  REQUIRE(alone.load().dropped > 0);
  REQUIRE(padded.routes().expert == expected.expert);
  REQUIRE(max_difference(padded.routes().weight, expected.weight) < 1e-14);
  REQUIRE(std::abs(padded.losses().balance - alone.losses().balance) < 1e-14);
}

TEST_CASE("bad gating options raise on every rank") {
  const bool culprit = world().rank() == world().size() - 1;
  REQUIRE_ERROR(gate_alike(8, {0, 0}, {.choices = 3}), "cannot make 3 choices among 2 experts");
  REQUIRE_ERROR(gate_alike(8, {0, 0}, {.choices = 0}), "cannot make 0 choices");
  REQUIRE_ERROR(gate_alike(8, {}), "there are 0 experts");
  REQUIRE_ERROR(gate_alike(8, {0, 0}, {.group_size = -1}), "the group size is -1");
  for (const double factor : {0.0, -1.0, double{NAN}}) {
    REQUIRE_ERROR(gate_alike(8, {0, 0}, {.capacity_factor = culprit ? factor : 1}),
                  "but must be positive");
    REQUIRE_ERROR(gate_alike(8, {0, 0}, {.evaluation_capacity_factor = factor}),
                  "must be positive");
  }
  const float values[2] = {};
  const std::uint8_t mask[2] = {};
  REQUIRE_ERROR(moe::Gate(world(), sm::row_major(values, 1, 1), sm::row_major(values, 1, 2),
                          training, {}, std::span(mask).first(culprit ? 2 : 1)),
                "the mask has 2 entries for 1 tokens");
  if (world().size() == 1) return;
  REQUIRE_ERROR(gate_alike(8, {0, 0}, {.group_size = culprit ? 2 : 4}), "differ in group_size");
  REQUIRE_ERROR(gate_alike(8, {0, 0}, {}, moe::Mode::training(sm::RandomKey(culprit))),
                "differ in the mode or its key");
}
