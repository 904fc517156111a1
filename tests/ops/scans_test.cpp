// cumsum and top_k at lengths that cross their kernels' blocks, and on special values.

#include <cmath>
#include <numeric>

#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

using sm::DType;
using sm::Index;

TEST_CASE("long running sums are rounded once, both ways") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  for (const sm::Shape& shape : {sm::Shape{1, 150'000, 1}, {6, 70, 1}, {2, 41, 2100}}) {
    const Index length = shape[1], inner = shape[2];
    const std::vector<double> values = testing::Dice(1).integers(element_count(shape), -3, 4);
    std::vector<double> forward = values, backward = values;
    for (Index at = 0, back = std::ssize(values) - 1; back >= 0; ++at, --back) {
      if (at / inner % length == 0) continue;
      forward[at] += forward[at - inner];
      backward[back] += backward[back + inner];
    }
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const sm::Tensor x =
          sm::parameter(testing::spread(mesh, shape, {{}, "x", {}}, values, dtype));
      const sm::Tensor y = sm::cumsum(x, 1);
      sm::backward(y, {x});
      for (const auto& [found, exact] : {std::pair(y, forward), {*sm::gradient(x), backward}}) {
        const sm::Tensor rounded = testing::spread(mesh, shape, x.layout(), exact, dtype);
        REQUIRE(testing::max_difference(testing::values_of(found.tile()),
                                        testing::values_of(rounded.tile())) == 0);
      }
    }
  }
}

TEST_CASE("top_k puts NaN first, and the lower index among equals") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  for (int seed = 0; seed < 40; ++seed) {
    testing::Dice dice(seed);
    const DType dtype = dice.one_of({DType::f64, DType::f32, DType::bf16, DType::i32});
    const Index length = dice.between(1, 700), k = dice.between(0, dice.flip() ? length : 1);
    std::vector<double> values = dice.integers(length, -100, dice.one_of({-99, 0, 100}));
    for (int count = 0; count < 5 && is_floating(dtype); ++count) {
      values[dice.between(0, length - 1)] =
          dice.one_of<double>({NAN, -NAN, INFINITY, -INFINITY, -0.0});
    }
    std::vector<double> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) {
      return !std::isnan(values[b]) && !(values[a] <= values[b]);
    });
    order.resize(k);
    CAPTURE(seed);
    REQUIRE(sm::to_vector(
                sm::top_k(testing::spread(mesh, {length}, {"x"}, values, dtype), k).indices) ==
            order);
  }
}
