#include "shardmesh/kernels/activation.hpp"

#include <cmath>
#include <numbers>

#include "kernels/each_target.hpp"
#include "support/random_array.hpp"

namespace kernels = sm::kernels;
using kernels::Activation;
using sm::DType;
using sm::Index;
using testing::max_difference;
using testing::RandomArray;
using testing::values_of;

namespace {

double value(Activation f, double x) {
  if (f == Activation::relu) return std::max(x, 0.0);
  if (f == Activation::silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double slope(Activation f, double x) {
  if (f == Activation::relu) return x > 0;
  return (value(f, x + 1e-5) - value(f, x - 1e-5)) / 2e-5;
}

}  // namespace

TEST_CASE("activations and their derivatives match the formulas for any types and strides") {
  testing::for_each_vector_target([] {
    for (int seed = 0; seed < 120; ++seed) {
      CAPTURE(seed);
      testing::Dice dice(seed);
      const auto f = static_cast<Activation>(seed % 3);
      const sm::Shape shape{dice.between(0, 40), seed < 3 ? 3000 : dice.between(0, 90)};
      const DType type = dice.one_of({DType::f64, DType::f32, DType::f32, DType::bf16});
      const double tolerance = type == DType::f64 ? 1e-8 : type == DType::f32 ? 1e-5 : 0.13;
      RandomArray a(dice, dice.one_of({type, DType::bf16}), shape), b(dice, type, shape),
          c(dice, type, shape), first(dice, type, shape), second(dice, type, shape);
      const Index size = a.view.size();
      auto x = dice.integers(size, -64, 64);
      for (double& element : x) element /= 8;
      const auto v = dice.integers(size, -2, 2), g = dice.integers(size, -2, 2);
      testing::assign(a.view, x);
      testing::assign(b.view, v);
      testing::assign(c.view, g);
      const auto expect = [&](const RandomArray& actual, auto rule) {
        std::vector<double> expected(size);
        for (Index i = 0; i < size; ++i) expected[i] = rule(i);
        REQUIRE(max_difference(values_of(actual.view), expected) <= tolerance);
      };
      kernels::activate(f, a.view.matrix(), first.view.matrix());
      expect(first, [&](Index i) { return value(f, x[i]); });
      kernels::activate_gated(f, a.view.matrix(), b.view.matrix(), first.view.matrix());
      expect(first, [&](Index i) { return value(f, x[i]) * v[i]; });
      kernels::activate_gated_backward(f, a.view.matrix(), b.view.matrix(), c.view.matrix(),
                                       first.view.matrix(), second.view.matrix());
      expect(first, [&](Index i) { return slope(f, x[i]) * v[i] * g[i]; });
      expect(second, [&](Index i) { return value(f, x[i]) * g[i]; });
      kernels::activate_backward(f, a.view.matrix(), c.view.matrix(), c.view.matrix());
      expect(c, [&](Index i) { return slope(f, x[i]) * g[i]; });
      REQUIRE(first.padding_intact());
    }
  });
}

TEST_CASE("activations keep NaN, and stay finite far from zero") {
  testing::for_each_vector_target([] {
    for (const Activation f : {Activation::relu, Activation::gelu, Activation::silu}) {
      const float x[] = {NAN, 1e30F, -1e30F}, ones[] = {1, 1, 1};
      float y[3];
      kernels::activate(f, sm::row_major(x, 1, 3), sm::row_major(y, 1, 3));
      REQUIRE((std::isnan(y[0]) && y[1] == 1e30F && y[2] == 0));
      kernels::activate_backward(f, sm::row_major(x, 1, 3), sm::row_major(ones, 1, 3),
                                 sm::row_major(y, 1, 3));
      REQUIRE((y[1] == 1 && y[2] == 0));
      REQUIRE_ERROR(kernels::activate(f, sm::row_major(x, 1, 3), sm::row_major(y, 3, 1)),
                    "the matrices are 1 x 3 and 3 x 1");
    }
  });
}
