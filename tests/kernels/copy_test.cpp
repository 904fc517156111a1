#include "shardmesh/kernels/copy.hpp"

#include <cmath>

#include "kernels/each_target.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/random_array.hpp"

namespace kernels = sm::kernels;
using sm::DType;
using sm::Index;
using testing::max_difference;
using testing::RandomArray;
using testing::values_of;

namespace {

sm::Shape random_shape(testing::Dice& dice) {
  sm::Shape shape;
  const Index dims = dice.between(0, 4);
  for (Index dim = 0; dim < dims; ++dim) shape.push_back(dice.between(0, dims > 2 ? 9 : 70));
  return shape;
}

DType random_dtype(testing::Dice& dice) {
  return dice.one_of({DType::f32, DType::f32, DType::bf16, DType::bf16, DType::f64, DType::i64,
                      DType::i32, DType::u8});
}

}  // namespace

TEST_CASE("updates between any types and strides match plain arithmetic") {
  testing::for_each_vector_target([] {
    for (int seed = 0; seed < 400; ++seed) {
      CAPTURE(seed);
      testing::Dice dice(seed);
      const sm::Shape shape = seed == 0 ? sm::Shape{700, 450} : random_shape(dice);
      RandomArray from(dice, random_dtype(dice), shape), to(dice, random_dtype(dice), shape);
      const auto x = dice.integers(from.view.size(), 0, 20);
      auto expected = dice.integers(from.view.size(), 0, 20);
      testing::assign(from.view, x);
      const auto expect = [&](auto rule) {
        for (std::size_t i = 0; i < x.size(); ++i) expected[i] = rule(x[i], expected[i]);
        REQUIRE(max_difference(values_of(to.view), expected) == 0);
      };
      kernels::axpby(2, from.view, 0, to.view);
      expect([](double a, double) { return 2 * a; });
      kernels::fill(to.view, 7);
      expect([](double, double) { return 7; });
      kernels::combine(from.view, to.view, kernels::Combine::max);
      expect([](double a, double b) { return std::max(a, b); });
      kernels::axpby(3, from.view, 2, to.view);
      expect([](double a, double b) { return 3 * a + 2 * b; });
      kernels::combine(from.view, to.view, kernels::Combine::sum);
      expect([](double a, double b) { return a + b; });
      kernels::scale(to.view, 2);
      expect([](double, double b) { return 2 * b; });
      kernels::copy(from.view, to.view);
      expect([](double a, double) { return a; });
      REQUIRE(to.padding_intact());
    }
  });
}

TEST_CASE("packing and unpacking in any runs keeps the row-major order") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    testing::Dice dice(seed);
    const sm::Shape shape = random_shape(dice);
    RandomArray from(dice, random_dtype(dice), shape), to(dice, random_dtype(dice), shape);
    const auto values = dice.integers(from.view.size(), 0, 200);
    testing::assign(from.view, values);
    for (Index at = 0; at < from.view.size();) {
      const sm::Range run{at, std::min(from.view.size(), at + dice.between(1, 500))};
      std::vector<float> packed(run.size());
      const sm::View bytes{std::span(packed)};
      kernels::pack(from.view, run, DType::f32, bytes.data);
      REQUIRE(max_difference(values_of(bytes), std::span(values).subspan(at, run.size())) == 0);
      kernels::unpack(bytes.data, DType::f32, to.view, run, kernels::Combine::replace);
      at = run.end;
    }
    REQUIRE(max_difference(values_of(to.view), values) == 0);
  }
}

TEST_CASE("vector rounding to bf16 equals the scalar rounding, bit for bit") {
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 0x10000; ++high) {
    for (const std::uint32_t low : {0x0, 0x1, 0x7FFF, 0x8000, 0x8001, 0xFFFF}) {
      values.push_back(std::bit_cast<float>(high << 16 | low));
    }
  }
  testing::for_each_vector_target([&] {
    std::vector<sm::BFloat16> rounded(values.size());
    kernels::copy(std::span(values), std::span(rounded));
    REQUIRE(std::equal(values.begin(), values.end(), rounded.begin(),
                       [](float x, sm::BFloat16 y) { return sm::BFloat16(x).bits == y.bits; }));
  });
}

TEST_CASE("max and min keep NaN, and 64-bit sums are exact") {
  for (const auto how : {kernels::Combine::max, kernels::Combine::min}) {
    std::vector<float> x{NAN, 1}, y{1, NAN};
    kernels::combine(std::span(x), std::span(y), how);
    REQUIRE((std::isnan(y[0]) && std::isnan(y[1])));
  }
  std::vector<Index> x{Index{1} << 60}, y{1};
  kernels::combine(std::span(x), std::span(y), kernels::Combine::sum);
  REQUIRE(y[0] == (Index{1} << 60) + 1);
}
