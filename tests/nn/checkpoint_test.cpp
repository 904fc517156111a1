#include "shardmesh/io/checkpoint.hpp"

#include "nn/runs.hpp"
#include "shardmesh/nn/gpt2.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "support/shared_folder.hpp"

using namespace testing;

namespace {

Setup compressed(const sm::GradientMethod& method) {
  Setup setup{.parameters = {.scatter_gradients = false}};
  setup.parameters.shard_updates = std::holds_alternative<sm::TopK>(method);
  setup.trainer.method = method;
  return setup;
}

/// A run with other initial weights, so that only the checkpoint can make it agree.
Run resumed(const sm::Mesh& mesh, Setup setup, const std::filesystem::path& folder) {
  setup.parameters.seed = 99;
  Run run(mesh, setup);
  run.trainer.restore(open_checkpoint(mesh.group(), folder));
  return run;
}

/// What all ranks together hold back of the first attention's gradient.
std::vector<double> residual_total(const std::filesystem::path& folder) {
  const sm::StoredTensors stored = open_checkpoint(lone_mesh().group(), folder);
  const std::string name = "residual/blocks.0.attention.in.weight";
  const sm::Tensor residual = sm::empty(lone_mesh(), stored.shape(name), {});
  stored.read(name, residual);
  return to_vector(sum(residual, {0}));
}

}  // namespace

TEST_CASE("a resumed run has the bits of an unbroken one") {
  Setup narrow{.parameters = {.dtype = sm::DType::bf16}};
  narrow.trainer.dropout = 0.1;
  narrow.trainer.optimizer.method = nn::Adafactor{};
  const std::vector<std::string> meshes = mesh_names();
  std::size_t turn = 1;
  for (const Setup& setup : {compressed(sm::TopK{0.01}), narrow, compressed(sm::Unbiased{0.1})}) {
    const sm::Mesh mesh = mesh_named(meshes[turn++ % meshes.size()]);
    CAPTURE(turn, to_string(mesh.shape()));
    const SharedFolder folder;
    Run unbroken(mesh, setup);
    unbroken.train(2);
    unbroken.trainer.save(folder.path());
    Run second = resumed(mesh, setup, folder.path());
    CHECK(second.train(2) == unbroken.train(2));
    CHECK(second.weights() == unbroken.weights());
  }
}

TEST_CASE("compression leaves all copies of a weight equal") {
  if (world().size() < 4) return;
  Run run(mesh_named("x=2,data=" + std::to_string(world().size() / 2)),
          compressed(sm::Unbiased{0.1}));
  run.train(2);
  const std::vector<double> own = run.weights();
  std::vector<double> first = own;
  broadcast(world(), std::span(first), 0);
  CHECK(own == first);
}

TEST_CASE("a checkpoint goes on alike on any other mesh") {
  const SharedFolder folder;
  Setup setup{.parameters = {.dtype = sm::DType::f64}};
  if (world().size() % 2 == 1) setup.trainer.optimizer.method = nn::Adafactor{};
  Run first(mesh_named(mesh_names().back()), setup);
  first.train(2);
  first.trainer.save(folder.path());
  const std::vector<double> weights = first.weights(), expected = first.train(2);
  for (const sm::Mesh& mesh : {lone_mesh(), mesh_named(mesh_names()[0])}) {
    Run other = resumed(mesh, setup, folder.path());
    CHECK(other.weights() == weights);
    CHECK(max_difference(other.train(2), expected) < 1e-8);
  }
}

TEST_CASE("error feedback keeps its total on another mesh") {
  if (world().size() < 4) return;
  const SharedFolder before, after;
  const Setup setup = compressed(sm::TopK{0.01});
  Run first(mesh_named("data=" + std::to_string(world().size())), setup);
  first.train(2);
  first.trainer.save(before.path());
  resumed(mesh_named(mesh_names().back()), setup, before.path()).trainer.save(after.path());
  const std::vector<double> total = residual_total(before.path());
  CHECK(max_difference(total, std::vector<double>(total.size())) > 1e-4);
  CHECK(max_difference(residual_total(after.path()), total) < 1e-6);
}

TEST_CASE("a GPT-2 folder written on one mesh loads on another") {
  const SharedFolder folder;
  Setup setup;
  const sm::Mesh mesh = mesh_named(mesh_names()[0]);
  CHECK_THROWS_WITH(save_gpt2(folder.path(), setup.model, Run(mesh, setup).parameters),
                    "GPT-2's format has no place for experts");
  setup.model.experts = 0;
  setup.model.query_layer = false;
  Run first(mesh, setup);
  first.train(1);
  save_gpt2(folder.path(), setup.model, first.parameters);
  CHECK(nn::read_gpt2_config(world(), folder.path()) == setup.model);
  const Run second(mesh_named(mesh_names().back()), setup);
  load_gpt2(folder.path(), setup.model, second.parameters);
  CHECK(second.weights() == first.weights());

  const auto path = folder.write("config.json", R"({"activation_function": "relu"})");
  CHECK_THROWS_WITH(
      nn::read_gpt2_config(world(), folder.path()),
      path.string() + R"(: activation_function is "relu", and only "gelu_new" is supported)");
}
