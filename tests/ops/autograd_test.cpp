#include "shardmesh/ops/autograd.hpp"

#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/parameter_reducer.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"

namespace {

using sm::Index;
using sm::Tensor;

sm::Mesh line() { return {testing::world(), {{"x", testing::world().size()}}}; }

std::vector<double> gradient_of(const Tensor& parameter) {
  return sm::to_vector(sm::gradient(parameter).value());
}

Tensor counting(const sm::Mesh& mesh, const sm::Shape& shape, const sm::Layout& layout) {
  return sm::generate(mesh, shape, layout, [](Index at) { return static_cast<double>(at); });
}

/// A small model, with a parameter that the second batch does not use.
struct Model {
  Model(const sm::Mesh& mesh, const sm::Layout& first,
        const std::optional<sm::Layout>& gradient = {})
      : parameters{sm::parameter(sm::randn(mesh, {6, 40}, first, {1})),
                   sm::parameter(sm::randn(mesh, {40}, {}, {2})),
                   sm::parameter(sm::randn(mesh, {40, 3}, {}, {3}), gradient)} {}

  Tensor loss(std::uint64_t batch) const {
    const Tensor x = sm::randn(parameters[0].mesh(), {7, 6}, {"x", {}}, {10 + batch});
    const auto bias = batch == 1 ? std::nullopt : std::optional(parameters[1]);
    return sm::mean(
        sm::square(sm::linear(sm::tanh(sm::linear(x, parameters[0], bias)), parameters[2])));
  }

  std::vector<Tensor> parameters;
};

}  // namespace

TEST_CASE("uneven shards and pending sums give the global answers") {
  const sm::Mesh mesh = line();
  REQUIRE(std::abs(sm::item(sm::mean(counting(mesh, {3, 4}, {"x", {}}))) - 5.5) < 1e-6);
  REQUIRE(sm::item(sm::mean(counting(mesh, {1, 4}, {"x", {}}))) == 1.5);
  REQUIRE(sm::item(sm::sum(counting(mesh, {10}, {"x"})) + 10) == 55);
  const Tensor ones = sm::full(mesh, {7, 1}, {"x", {}}, 1);
  REQUIRE(sm::item(sm::linear(sm::transpose(ones), ones, sm::full(mesh, {1}, {}, 10))) == 17);
  REQUIRE(sm::item(sm::sum(sm::cumsum(sm::full(mesh, {300}, {"x"}, 1, sm::DType::u8), 0))) ==
          45150);
  REQUIRE(sm::item(sm::full(mesh, {}, {}, 200, sm::DType::u8) + 100) == 300);
}

TEST_CASE("the mean of nothing is NaN, and a causal offset may be as large as any index") {
  const sm::Mesh mesh = line();
  REQUIRE(std::isnan(sm::item(sm::mean(counting(mesh, {0, 3}, {"x", {}})))));
  const Tensor q = sm::randn(mesh, {1, 3, 1, 2}, {{}, "x", {}, {}});
  const auto from = [&](sm::Index offset) {
    return sm::to_vector(sm::attention(q, q, q, {.causal = true, .query_offset = offset}));
  };
  REQUIRE(from(INT64_MAX) == sm::to_vector(sm::attention(q, q, q)));
  REQUIRE(from(INT64_MIN) == std::vector<double>(6));
  const Tensor flat = sm::zeros(mesh, {1, 3, 1, 0}, {});
  REQUIRE_ERROR(sm::attention(flat, flat, q), "the depth must be 1 or more");
}

TEST_CASE("random values and dropout have the same bits in any layout") {
  const auto dropped = [](const sm::Mesh& mesh, const sm::Layout& layout) {
    return sm::to_vector(sm::dropout(sm::randn(mesh, {7, 5}, layout, {1}), 0.5, sm::RandomKey(1)));
  };
  const std::vector<double> alone = dropped({MPI_COMM_SELF, {{"x", 1}}}, {});
  REQUIRE(dropped(line(), {"x", {}}) == alone);
  REQUIRE(dropped(line(), {{}, "x"}) == alone);
  REQUIRE(sm::Range{8, 28}.contains(std::count(alone.begin(), alone.end(), 0)));
}

TEST_CASE("gradients add up until they are cleared, and share no memory") {
  const sm::Mesh mesh = line();
  const Tensor a = sm::parameter(counting(mesh, {3}, {"x"})),
               b = sm::parameter(counting(mesh, {3}, {"x"}));
  REQUIRE_FALSE(sm::gradient(a));
  sm::sum(sm::square(a + b)).backward();
  sm::assign(*sm::gradient(a), sm::zeros(mesh, {3}, {}));
  sm::sum(a * 3).backward();
  REQUIRE(gradient_of(a) == std::vector<double>{3, 3, 3});
  REQUIRE(gradient_of(b) == std::vector<double>{0, 4, 8});
  sm::clear_gradient(b);
  REQUIRE_FALSE(sm::gradient(b));
  sm::max(sm::minimum(b, 0.5) + 0 * b).backward();
  REQUIRE(gradient_of(b) == std::vector<double>{0, 0, 0});
  sm::max(b - sm::detach(b)).backward();
  REQUIRE(gradient_of(b) == std::vector<double>(3, 1.0F / 3));
}

TEST_CASE("unfinished gradients share no memory either") {
  const sm::Mesh mesh = line();
  const Tensor seed = counting(mesh, {3}, {"x"});
  const Tensor a = sm::parameter(sm::zeros(mesh, {3}, {"x"})),
               b = sm::parameter(sm::zeros(mesh, {3}, {"x"}));
  sm::backward(a + b, {.seed = seed, .reduce = false});
  sm::assign(*sm::gradient(a), a);
  REQUIRE(gradient_of(b) == std::vector<double>{0, 1, 2});
  REQUIRE(sm::to_vector(seed) == std::vector<double>{0, 1, 2});
}

TEST_CASE("nothing is recorded without a parameter or inside NoGradient") {
  const Tensor p = sm::parameter(counting(line(), {3}, {"x"}));
  REQUIRE_FALSE((sm::detach(p) * 2).history());
  {
    const sm::NoGradient scope;
    REQUIRE_FALSE((p * 2).history());
    for (const Tensor& same :
         {sm::replicate(p), sm::cast(p, p.dtype()), sm::reshape(p, {3}), sm::transpose(p, 0, 0),
          sm::slice(p, 0, {0, 3}), sm::einsum("a->a", p), sm::dropout(p, 0, sm::RandomKey(1))}) {
      REQUIRE_FALSE(same.history());
    }
    REQUIRE_ERROR(sm::sum(p).backward(), "not computed from a parameter");
  }
  const Tensor loss = sm::sum(sm::exp(p));
  loss.backward();
  REQUIRE_ERROR(loss.backward(), "an earlier pass freed it");
  REQUIRE_ERROR(sm::exp(p).backward(), "one element");
  REQUIRE_ERROR(sm::gradient(loss), "not a parameter");
}

TEST_CASE("gradients pass through a move to another mesh") {
  const sm::Mesh mesh = line(), other = testing::meshes_2d().front();
  const Tensor p = sm::parameter(counting(mesh, {2, 2}, {"x", {}}));
  sm::sum(sm::square(sm::reshard(sm::transpose(p) + 1, other, {"y", {}}))).backward();
  REQUIRE(gradient_of(p) == std::vector<double>{2, 4, 6, 8});
}

TEST_CASE("every way to sum gradients over the data axis gives one rank's") {
  const Model alone({MPI_COMM_SELF, {{"x", 1}}}, {});
  (alone.loss(0) + alone.loss(1)).backward();
  const sm::Mesh mesh = line();
  for (int way = 0; way < 6; ++way) {
    CAPTURE(way);
    const Model model(mesh, way == 4 ? sm::Layout{"x", {}} : sm::Layout{},
                      way == 5 ? std::optional(sm::Layout{"x", {}}) : std::nullopt);
    const sm::GradientMethod methods[] = {sm::Dense{}, sm::Dense{}, sm::Bf16{},
                                          sm::TopK{1}, sm::Dense{}, sm::Dense{}};
    sm::ParameterReducer reducer(model.parameters, {"x"}, methods[way], {.bucket_bytes = 700});
    for (int step = 0; step < 2; ++step) {
      for (const Tensor& parameter : model.parameters) sm::clear_gradient(parameter);
      const sm::Counters before = sm::comm_counters();
      sm::backward(model.loss(0), {.reduce = false});
      if (way != 4) REQUIRE((sm::comm_counters() - before).bytes_sent == 0);
      sm::backward(model.loss(1), {.reducer = way > 0 ? &reducer : nullptr});
    }
    REQUIRE((reducer.stats().bytes_sent > 0) == (way > 0 && mesh.size() > 1));
    for (int index = 0; index < 3; ++index) {
      REQUIRE(testing::tile_error(*sm::gradient(model.parameters[index]),
                                  gradient_of(alone.parameters[index])) < (way == 2 ? 0.3 : 1e-4));
    }
    reducer.restore(reducer.state());
  }
}

TEST_CASE("the sparse methods send less, and leave all copies of a gradient alike") {
  const sm::Mesh mesh = line();
  const Tensor p = sm::parameter(sm::zeros(mesh, {20000}, {}));
  const Tensor x = sm::randn(mesh, {mesh.size(), 20000}, {"x", {}});
  for (const char* method : {"topk", "unbiased", "uniform"}) {
    sm::ParameterReducer reducer({p, p}, {"x"}, sm::parse_gradient_method(method, 0.01));
    sm::clear_gradient(p);
    sm::backward(sm::sum(x * p), {.reducer = &reducer});
    REQUIRE(reducer.stats().bytes_sent < p.tile().bytes() / 4);
    const Tensor own = *sm::gradient(p);
    const std::vector<double> values = testing::values_of(own.tile());
    REQUIRE(sm::to_vector(sm::split(own, 0, "x")) == values);
    REQUIRE(std::count(values.begin(), values.end(), 0) < 19900);
  }
}

TEST_CASE("saved tensors go as backward passes them, and recomputation saves none") {
  const sm::Mesh mesh = line();
  const Tensor p = sm::parameter(sm::randn(mesh, {mesh.size(), 4096}, {"x", {}}));
  const Index tile = p.tile().bytes(), before = sm::pool_usage().live;
  const auto block = [](Tensor x) {
    for (int layer = 0; layer < 10; ++layer) x = sm::tanh(x);
    return x;
  };
  const auto tiles = [&](Index bytes) { return (bytes - before) / tile; };
  for (const bool again : {false, true}) {
    Tensor x = p;
    for (int index = 0; index < 4; ++index) x = again ? sm::recompute(block, x) : block(x);
    x = sm::sum(x);
    REQUIRE(tiles(sm::pool_usage().live) == (again ? 3 : 40));
    sm::reset_pool_peak();
    x.backward();
    REQUIRE(tiles(sm::pool_usage().peak) <= (again ? 15 : 41));
    REQUIRE(tiles(sm::pool_usage().live) == 1);
    sm::clear_gradient(p);
  }
}

TEST_CASE("a weight's gradient is summed in one place, in its own type, however it is used") {
  const sm::Mesh mesh = line();
  const Tensor table = sm::parameter(sm::randn(mesh, {20000, 64}, {}));
  const Tensor ids = sm::zeros(mesh, {4}, {"x"}, sm::DType::i32);
  const Index before = sm::pool_usage().live;
  sm::reset_pool_peak();
  for (int pass = 0; pass < 2; ++pass) {
    const Tensor x = sm::embedding(table, ids, sm::DType::bf16);
    const Tensor logits =
        sm::linear(x, table, {}, {.transposed = true}) + sm::linear(x, sm::transpose(table));
    sm::backward(sm::cross_entropy(logits, ids), {.reduce = false});
  }
  REQUIRE(sm::pool_usage().peak - before < 1.45 * table.tile().bytes());
}

TEST_CASE("a long chain of operations is no strain on the stack") {
  if (testing::world().size() > 1) return;
  const Tensor p = sm::parameter(sm::zeros(line(), {}, {}));
  for (const bool differentiate : {false, true}) {
    Tensor x = p;
    for (int step = 0; step < 100'000; ++step) x = x + p;
    if (differentiate) x.backward();
  }
  REQUIRE(gradient_of(p)[0] == 100'001);
}
