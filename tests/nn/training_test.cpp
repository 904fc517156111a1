#include <cmath>

#include "nn/runs.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"

using namespace testing;

namespace {

/// Checks that `setup` trains on every mesh as `reference` does on one rank.
void check_on_all_meshes(const Setup& setup, const Setup& reference, int steps, double tolerance) {
  const std::vector<double> expected = Run(lone_mesh(), reference).train(steps);
  for (const std::string& name : mesh_names()) {
    CAPTURE(name);
    CHECK(max_difference(Run(mesh_named(name), setup).train(steps), expected) < tolerance);
  }
}

Setup exact_setup() { return {.parameters = {.dtype = sm::DType::f64}}; }

}  // namespace

TEST_CASE("losses and gradient norms agree on every mesh over 20 steps") {
  check_on_all_meshes({}, {}, 20, 1e-3);
}

TEST_CASE("dropout, Adafactor, recomputation and sharded weights do not depend on the mesh") {
  Setup plain = exact_setup();
  plain.trainer.dropout = 0.2;
  plain.trainer.optimizer.method = nn::Adafactor{};
  Setup frugal = plain;
  frugal.trainer.recompute = true;
  frugal.shard_weights = true;
  check_on_all_meshes(frugal, plain, 3, 1e-8);
}

TEST_CASE("a batch in parts gives the step of the whole batch") {
  Setup whole = exact_setup();
  whole.model.experts = 0;
  Setup parts = whole;
  parts.parts = 3;
  parts.parameters.scatter_gradients = GENERATE(true, false);
  check_on_all_meshes(parts, whole, 2, 1e-8);
}

TEST_CASE("long sequences, whose rows travel between nodes in runs, give the same step") {
  if (world().size() < 3) return;
  Setup setup = exact_setup();
  setup.model = {.vocabulary = 23, .positions = 131, .layers = 1, .width = 10, .heads = 5};
  setup.batch = 3;
  CHECK(max_difference(Run(mesh_named("y=" + std::to_string(world().size())), setup).train(2),
                       Run(lone_mesh(), setup).train(2)) < 1e-8);
}

TEST_CASE("bf16 follows f32") {
  Setup wide;
  wide.model.experts = 0;
  Setup narrow = wide;
  narrow.parameters.dtype = sm::DType::bf16;
  check_on_all_meshes(narrow, wide, 4, 0.05);
}

TEST_CASE("the model learns, and a steady step takes no fresh memory") {
  if (world().size() > 2) return;
  for (const auto method : {nn::OptimizerOptions{nn::AdamW{}, {1e-2}}, {nn::Adafactor{}, {5e-2}}}) {
    Run run(mesh_named(mesh_names()[0]), {.trainer = {.optimizer = method}});
    const double first = run.train(60)[0];
    const sm::Index live = sm::pool_usage().live;
    CHECK(run.train(3)[4] < first / 3);
    CHECK(sm::pool_usage().live == live);
  }
}

TEST_CASE("a key-value cache gives the logits of a whole pass") {
  for (const std::string& name : mesh_names()) {
    CAPTURE(name);
    const Run run(mesh_named(name), exact_setup());
    const sm::NoGradient no_gradient;
    const sm::Tensor tokens = run.tokens({0, 2}, false);
    const sm::Tensor whole = run.model.logits(run.model(tokens).values);
    nn::DecoderCache cache = run.model.empty_cache();
    for (const sm::Range part : {sm::Range{0, 4}, {4, 5}, {5, 7}}) {
      const sm::Tensor logits =
          run.model.logits(run.model(slice(tokens, 1, part), {}, &cache).values);
      CHECK(max_difference(to_vector(logits), to_vector(slice(whole, 1, part))) < 1e-10);
    }
    CHECK_THROWS_WITH(run.model(slice(tokens, 1, {0, 1}), {}, &cache),
                      "8 tokens are more than the model's 7 positions");
  }
}

TEST_CASE("the gradient's norm counts split and replicated elements once") {
  nn::Parameters parameters(
      nn::Parallelism(mesh_named("expert=" + std::to_string(world().size()))));
  const sm::Tensor split = parameters.add("split", {3, 4}, {"expert", {}}, {1});
  const sm::Tensor copied = parameters.add("copied", {4}, {}, {1});
  nn::Optimizer optimizer(parameters, {});
  (sum(split) * 2 + sum(copied) * 2).backward();
  CHECK(optimizer.step(1) == 8);
}

TEST_CASE("a loss that is not finite stops the step and leaves the weights") {
  Run run(mesh_named(mesh_names()[0]), {});
  const std::vector<double> before = run.weights();
  const auto objective = [&](sm::Index, const nn::Mode& mode) {
    auto result = run.model.objective(run.tokens({0, 5}, false), run.tokens({0, 5}, true), mode);
    result.loss = result.loss / 0.0;
    return result;
  };
  CHECK_THROWS_WITH(run.trainer.step(1, objective), "the loss is inf at step 1");
  CHECK(run.weights() == before);
  CHECK(run.train(1) == Run(run.parameters.mesh(), {}).train(1));
}

TEST_CASE("a model too large for the machines is refused before any of it is made") {
  Setup setup;
  setup.model.width = 1'000'000;
  const std::string message = error_of([&] { Run(mesh_named(mesh_names()[0]), setup).train(1); });
  CHECK(message.starts_with("a model of 3 layers, width 1000000"));
}

TEST_CASE("schedules rise to their peak and then fall") {
  using enum nn::Schedule::Decay;
  const nn::Schedule curve{2, 10, cosine, 110};
  const std::vector<double> rates{curve.at(5),   curve.at(10),
                                  curve.at(60),  curve.at(110),
                                  curve.at(500), nn::Schedule{2, 10, inverse_sqrt}.at(40)};
  CHECK(max_difference(rates, std::vector<double>{1, 2, 1.1, 0.2, 0.2, 1}) < 1e-12);
}

TEST_CASE("meshes are read in any order, and faults are named") {
  CHECK(to_string(nn::parse_mesh("y=3,data=2,x=1")) == "data=2,x=1,y=3");
  CHECK_THROWS_WITH(nn::parse_mesh("dta=2"),
                    "unknown mesh axis 'dta': expected one of data, expert, x, y");
  for (const char* text : {"", "data", "data=", "data=2,", "data=2x", "x=0", "x=2,x=2"}) {
    CHECK_THROWS(nn::parse_mesh(text));
  }
}

TEST_CASE("the cost model moves the smaller of gradients and activations over a slow network") {
  const auto seconds = [](sm::Index batch, const char* mesh) {
    const nn::Workload work{batch, 256, 12, 768, 12, 30522, 0, sm::DType::bf16};
    return nn::estimate_step(work, nn::parse_mesh(mesh), std::vector{0, 1},
                             sm::MachineProfile::tcp());
  };
  CHECK(seconds(4, "y=2") < seconds(4, "data=2"));
  CHECK(seconds(64, "data=2") < seconds(64, "y=2"));
}
