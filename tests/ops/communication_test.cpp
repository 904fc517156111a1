// What the usual ways to parallelise a model send.

#include "shardmesh/comm/counters.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/rule.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/explain.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"

namespace {

using sm::Index;
using sm::Layout;
using sm::Tensor;

sm::Mesh line() { return {testing::world(), {{"x", testing::world().size()}}}; }

/// 1 if there is another rank to talk to.
Index crosses() { return testing::world().size() > 1; }

Tensor weight(const sm::Mesh& mesh, const sm::Shape& shape, const Layout& layout) {
  return sm::parameter(sm::randn(mesh, shape, layout));
}

}  // namespace

TEST_CASE("a Megatron MLP needs one all-reduce each way") {
  const sm::Mesh mesh = line();
  const Tensor x = weight(mesh, {2, 5, 8}, {}), up = weight(mesh, {8, 24}, {{}, "x"});
  const Tensor down = weight(mesh, {24, 8}, {"x", {}}), bias = weight(mesh, {8}, {});
  const sm::Explain explain;
  const Tensor y = x + sm::linear(sm::gelu(sm::linear(sm::layer_norm(x), up)), down, bias);
  CAPTURE(to_string(explain));
  REQUIRE(explain.count("all-reduce") == crosses());
  REQUIRE(explain.count() == crosses());
  sm::mean(y * y).backward();
  REQUIRE(explain.count("all-reduce") == 2 * crosses());
  REQUIRE(explain.count() == 2 * crosses());
}

TEST_CASE("a data-parallel forward sends nothing, and backward one sum a parameter") {
  const sm::Mesh mesh = line();
  const Tensor ids = sm::zeros(mesh, {5, 3}, {"x", {}}, sm::DType::i32);
  const Tensor table = weight(mesh, {11, 8}, {}), places = weight(mesh, {9, 8}, {});
  const Tensor fused = weight(mesh, {8, 24}, {}), gain = weight(mesh, {8}, {});
  const sm::Counters before = sm::comm_counters();
  const sm::Explain explain;
  const Tensor x = sm::embedding(table, ids, sm::DType::bf16) +
                   sm::cast(sm::slice(places, 0, {0, 3}), sm::DType::bf16);
  const Tensor projected = sm::linear(sm::layer_norm(x, gain), fused);
  const std::vector<Tensor> qkv = sm::unbind(sm::reshape(projected, {5, 3, 2, 3, 4}), 3);
  const Tensor y = sm::reshape(sm::attention(qkv[0], qkv[1], qkv[2], {.causal = true}), {5, 3, 8});
  const Tensor loss = sm::mean(sm::linear(x + y, table, {}, {.transposed = true}));
  REQUIRE((sm::comm_counters() - before).bytes_sent == 0);
  REQUIRE(qkv[0].tile().data == projected.tile().data);
  loss.backward();
  CAPTURE(to_string(explain));
  REQUIRE(explain.count("all-reduce") == 4 * crosses());
  REQUIRE(explain.count() == 4 * crosses());
  REQUIRE(sm::gradient(table)->dtype() == sm::DType::f32);
}

TEST_CASE("GShard's layer as annotated einsums needs exactly two all-to-alls") {
  const sm::Mesh mesh = line();
  constexpr Index groups = 6, tokens = 4, experts = 6, capacity = 2, width = 8, hidden = 16;
  const Tensor x = sm::split(sm::randn(mesh, {groups, tokens, width}, {}), 0, "x");
  const Tensor router = weight(mesh, {width, experts}, {});
  const Tensor in = weight(mesh, {experts, width, hidden}, {"x", {}, {}});
  const Tensor out = weight(mesh, {experts, hidden, width}, {"x", {}, {}});
  const Tensor seats =
      sm::less(sm::randn(mesh, {groups, tokens, experts, capacity}, {"x", {}, {}, {}}), -1);
  const Tensor mask = sm::cast(seats, sm::DType::f32);
  for (const bool annotated : {true, false}) {
    const sm::Explain explain;
    const Tensor gates = sm::softmax(sm::einsum("gsm,me->gse", x, router));
    const Tensor combine = sm::einsum("gse,gsec->gsec", gates, mask);
    const Tensor sent = sm::split(sm::einsum("gsec,gsm->egcm", mask, x), 0, "x");
    const Tensor h = sm::relu(sm::einsum("egcm,emh->egch", sent, in));
    const Tensor back = sm::einsum("egch,ehm->gecm", h, out);
    const Tensor y =
        sm::einsum("gsec,gecm->gsm", combine, annotated ? sm::split(back, 0, "x") : back);
    CAPTURE(to_string(explain));
    REQUIRE(explain.count("all-to-all") == 2 * crosses());
    REQUIRE(explain.count() == 2 * crosses());
    REQUIRE(y.layout() == Layout{"x", {}, {}});
  }
}

TEST_CASE("a linear layer on a 2D mesh is three GeMMs, with no reshard between them") {
  for (const sm::Mesh& mesh : testing::meshes_2d()) {
    for (const bool transposed : {false, true}) {
      const Tensor x = weight(mesh, {6, 10, 48}, {"x", {}, "y"});
      const Tensor w = weight(mesh, {48, 48}, {"x", "y"});
      const Tensor seed = sm::randn(mesh, {6, 10, 48}, {"x", {}, "y"});
      const sm::Explain explain;
      const Tensor y = sm::linear(x, w, {}, {.transposed = transposed});
      sm::backward(y, {seed});
      CAPTURE(to_string(explain));
      REQUIRE(y.layout() == x.layout());
      REQUIRE(explain.count("gemm") == 3 * crosses());
      REQUIRE(explain.count() == 3 * crosses());
    }
  }
}

TEST_CASE("beside a data axis, the GeMMs stay on their plane") {
  if (testing::world().size() % 2 != 0) return;
  const sm::Mesh mesh(testing::world(),
                      {{"data", 2}, {"x", testing::world().size() / 2}, {"y", 1}});
  const Tensor x = weight(mesh, {7, 3, 8}, {{"data", "x"}, {}, "y"}),
               w = weight(mesh, {8, 5}, {"x", "y"});
  const sm::Explain explain;
  sm::sum(sm::linear(x, w)).backward();
  CAPTURE(to_string(explain));
  for (const sm::Explain::Step& step : explain.steps()) {
    for (const sm::Explain::Move& move : step.moves) {
      REQUIRE(move.axes == std::vector<std::string>{move.kind == "gemm" ? "x" : "data"});
    }
  }
  REQUIRE(explain.count("all-reduce") == 1);
}

TEST_CASE("along a split dimension, only halos and a few numbers a row move") {
  const sm::Mesh mesh = line();
  const Tensor rows = sm::randn(mesh, {2, 6000}, {{}, "x"}), taps = sm::randn(mesh, {3, 1, 1}, {});
  const Tensor targets = sm::zeros(mesh, {2}, {}, sm::DType::i64);
  const sm::Counters before = sm::comm_counters();
  sm::softmax(rows);
  sm::layer_norm(rows);
  sm::cumsum(rows, 1);
  sm::top_k(rows, 2);
  sm::cross_entropy(rows, targets);
  sm::slice(rows, 1, {1, 6000});
  sm::conv1d(sm::reshape(rows, {2, 6000, 1}), taps, {.pad_before = 1, .pad_after = 1});
  REQUIRE((sm::comm_counters() - before).bytes_sent <= 200 * (mesh.size() - 1));
}

TEST_CASE("the planner keeps splits, puts off sums, and moves the smaller operand") {
  const sm::MeshShape mesh{{"x", 64}, {"y", 16}};
  const auto result = [&](const sm::Rule& rule, const std::vector<sm::Distribution>& operands) {
    return to_string(sm::plan_operation(rule, operands).results[0].layout());
  };
  const sm::Distribution rows(mesh, {4096, 256}, {"x", {}}), whole(mesh, {256, 256}, {});
  const sm::Distribution terms(mesh, {4096, 256}, Layout({"x", {}}, {"y"}));
  const sm::Rule product{.signature = "ik,kj->ij", .linearity = sm::Linearity::each};
  const sm::Rule add{.signature = "ij,ij->ij", .linearity = sm::Linearity::together};
  REQUIRE(result(product, {rows, {mesh, {256, 256}, {"y", {}}}}) == "(x, -) + sum over y");
  REQUIRE(result(product, {rows, {mesh, {256, 256}, {{}, "x"}}}) == "(x, -)");
  REQUIRE(result(product, {terms, whole}) == "(x, -) + sum over y");
  REQUIRE(result(product, {terms, {mesh, {256, 512}, {}}}) == "(x, -)");
  REQUIRE(result(add, {terms, terms}) == "(x, -) + sum over y");
  REQUIRE(result(add, {terms, rows}) == "(x, -)");
  REQUIRE(result({.signature = "ij->ij", .whole = "i"}, {rows}) == "(-, x)");
}
