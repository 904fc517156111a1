#include "shardmesh/kernels/elementwise.hpp"

#include <limits>

#include "kernels/arrays.hpp"
#include "kernels/each_target.hpp"
#include "shardmesh/kernels/adamw.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/kernels/dropout.hpp"
#include "shardmesh/kernels/reduce.hpp"

using namespace shardmesh;
using namespace shardmesh::kernels;
using namespace testing;

namespace {

Shape random_shape(Dice& dice) {
  Shape shape;
  for (Index dims = dice.between(0, 4); dims > 0; --dims) {
    const bool room = element_count(shape) < 100;
    shape.push_back(dice.one_of<Index>({1, 2, 3, 7, room ? 37 : 2, room ? 300 : 0}));
  }
  return shape;
}

/// `view` stretched along the dimensions in which it has size 1.
ConstView stretched(ConstView view, const Shape& shape) {
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (view.shape[dim] == 1) view.strides[dim] = 0;
  }
  view.shape = shape;
  return view;
}

Shape with_some_ones(Dice& dice, const Shape& shape) {
  Shape result;
  for (const Index size : shape) result.push_back(dice.flip() ? 1 : size);
  return result;
}

double plain(Binary f, double a, double b) {
  const double results[] = {a + b,          a - b,          a * b,
                            a / b,          std::max(a, b), std::min(a, b),
                            double(a == b), double(a < b),  double(a <= b)};
  return results[static_cast<int>(f)];
}

double plain(Unary f, double x) {
  const double results[] = {-x,           std::abs(x),      x * x,
                            std::sqrt(x), 1 / std::sqrt(x), std::exp(x),
                            std::log(x),  std::tanh(x),     1 / (1 + std::exp(-x))};
  return results[static_cast<int>(f)];
}

}  // namespace

TEST_CASE("binary arithmetic broadcasts over any strides and types") {
  Dice dice(1);
  for_each_vector_target([&] {
    for (int round = 0; round < 90; ++round) {
      const auto f = static_cast<Binary>(round % 9);
      const Shape shape = random_shape(dice);
      const DType dtype = floating_type(dice);
      CAPTURE(to_string(f), to_string(shape), to_string(dtype));
      FilledArray a(dice, dice.one_of({dtype, dtype, DType::i32}), shape);
      FilledArray b(dice, floating_type(dice), with_some_ones(dice, shape), 1, 2);
      RandomArray result(dice, dtype, shape);
      binary(f, a.view, stretched(b.view, shape), result.view);
      std::vector<double> expected = values_of(stretched(b.view, shape));
      for (std::size_t i = 0; i < expected.size(); ++i) {
        expected[i] = plain(f, a.values[i], expected[i]);
      }
      check_close(result.view, expected, dtype);
      CHECK(result.padding_intact());
    }
  });
}

TEST_CASE("integer arithmetic is exact") {
  std::vector<Index> a{(Index{1} << 60) + 1, -3}, b{2, 5}, sum(2);
  binary(Binary::add, std::span(a), std::span(b), std::span(sum));
  CHECK(sum == std::vector<Index>{(Index{1} << 60) + 3, 2});
  Index total = 0;
  reduce(Combine::sum, std::span(sum), std::span(&total, 1));
  CHECK(total == (Index{1} << 60) + 5);
  CHECK_THROWS(binary(Binary::divide, std::span(a), std::span(b), std::span(sum)));
}

TEST_CASE("unary functions and their slopes match the standard library's") {
  Dice dice(2);
  for_each_vector_target([&] {
    for (int round = 0; round < 36; ++round) {
      const auto f = static_cast<Unary>(round % 9);
      const Shape shape = random_shape(dice);
      const DType dtype = floating_type(dice);
      CAPTURE(to_string(f), to_string(shape), to_string(dtype));
      const bool positive = f == Unary::sqrt || f == Unary::rsqrt || f == Unary::log;
      FilledArray x(dice, dtype, shape, positive ? 1 : -3, 3), incoming(dice, dtype, shape);
      RandomArray y(dice, dtype, shape), outgoing(dice, dtype, shape);
      unary(f, x.view, y.view);
      unary_backward(f, slope_follows_result(f) ? y.view : x.view, incoming.view, outgoing.view);
      std::vector<double> values, slopes;
      for (std::size_t i = 0; i < x.values.size(); ++i) {
        const double at = x.values[i];
        values.push_back(plain(f, at));
        slopes.push_back(incoming.values[i] * (plain(f, at + 1e-5) - plain(f, at - 1e-5)) / 2e-5);
      }
      check_close(y.view, values, dtype);
      check_close(outgoing.view, slopes, std::max(dtype, DType::f32));
    }
  });
}

TEMPLATE_TEST_CASE("infinities and NaN come out as in the standard library", "", float, double) {
  using Limits = std::numeric_limits<TestType>;
  const std::vector<TestType> x{
      Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 0, 1000, -1000};
  std::vector<TestType> y(x.size());
  const std::vector<TestType> ones(x.size(), 1);
  for_each_vector_target([&] {
    for (int index = 0; index < 9; ++index) {
      const auto f = static_cast<Unary>(index);
      unary(f, std::span(x), std::span(y));
      for (std::size_t i = 0; i < x.size(); ++i) {
        const double expected = plain(f, x[i]);
        CAPTURE(to_string(f), x[i], y[i]);
        CHECK((std::isnan(expected) ? std::isnan(y[i])
                                    : y[i] == expected || std::abs(y[i] - expected) < 1e-5));
      }
    }
    for (const Binary f : {Binary::max, Binary::min}) {
      binary(f, std::span(x), std::span(ones), std::span(y));
      CHECK(std::isnan(y[0]));
      binary(f, std::span(ones), std::span(x), std::span(y));
      CHECK(std::isnan(y[0]));
    }
    for (const Combine how : {Combine::max, Combine::min}) {
      reduce(how, std::span(x), std::span(y).first(1));
      CHECK(std::isnan(y[0]));
      reduce(how, row_major(x.data(), 3, 2), row_major(y.data(), 1, 2));
      CHECK((std::isnan(y[0]) && !std::isnan(y[1])));
    }
  });
}

TEST_CASE("reductions along any dimensions match a plain loop") {
  Dice dice(3);
  for_each_vector_target([&] {
    for (int round = 0; round < 80; ++round) {
      const Shape shape = round < 6 ? Shape{9, 5000} : random_shape(dice);
      const Shape reduced = with_some_ones(dice, shape);
      const Combine how = dice.one_of({Combine::sum, Combine::max, Combine::min});
      const DType dtype = floating_type(dice);
      CAPTURE(to_string(shape), to_string(reduced), how, to_string(dtype));
      FilledArray from(dice, dice.one_of({dtype, dtype, DType::i32}), shape, -9, 9);
      if (from.values.empty() && how != Combine::sum) continue;
      RandomArray to(dice, dtype, reduced);
      check_same_on_any_threads(to.view, [&] { reduce(how, from.view, to.view, 0.5); });

      std::vector<double> places(to.view.size());
      std::iota(places.begin(), places.end(), 0);
      const auto place = values_of(stretched({reinterpret_cast<std::byte*>(places.data()),
                                              DType::f64, reduced, row_major_strides(reduced)},
                                             shape));
      std::vector<double> expected(places.size(), how == Combine::sum   ? 0
                                                  : how == Combine::max ? -99
                                                                        : 99);
      double squares = 0;
      for (std::size_t i = 0; i < place.size(); ++i) {
        double& total = expected[static_cast<std::size_t>(place[i])];
        const double x = from.values[i] / 2;
        total = how == Combine::sum   ? total + x
                : how == Combine::max ? std::max(total, x)
                                      : std::min(total, x);
        squares += 4 * x * x;
      }
      check_close(to.view, expected, dtype);
      CHECK(to.padding_intact());
      CHECK(std::abs(sum_of_squares(from.view) - squares) <= 1e-5 * squares);
    }
  });
}

TEST_CASE("a long sum in f32 keeps its precision") {
  const std::vector<float> values(3'000'000, 0.1F);
  float total = 0;
  reduce(Combine::sum, std::span(values), std::span(&total, 1));
  CHECK(std::abs(total - 300'000) < 1);
}

TEST_CASE("dropout keeps the same elements in any part, type and instruction set") {
  Dice dice(4);
  // The second row of the large shape straddles index 2^32.
  for (const Shape& whole : {Shape{150, 400}, Shape{150, (Index{1} << 32) - 100}}) {
    const Dropout all{0.25, RandomKey(7), whole, {0, 0}};
    std::vector<float> kept(150 * 400, 3);
    const View kept_view = row_major(kept.data(), 150, 400);
    drop(all, kept_view, kept_view);
    const auto count = std::count(kept.begin(), kept.end(), 4.0F);
    CHECK(count + std::count(kept.begin(), kept.end(), 0.0F) == std::ssize(kept));
    CHECK(std::abs(count - 45'000) < 400);
    Index pairs = 0;
    for (std::size_t i = 1; i < kept.size(); ++i) pairs += Index{kept[i] == 0 && kept[i - 1] == 0};
    CHECK(std::abs(pairs - 3750) < 300);

    for_each_vector_target([&] {
      for (int round = 0; round < 10; ++round) {
        const Box box{{dice.between(0, 1), dice.between(0, 99)},
                      {dice.between(0, 140), dice.one_of({1, 30, 300})}};
        RandomArray part(dice, floating_type(dice), box.shape);
        fill(part.view, 3);
        drop({all.rate, all.key, whole, box.origin}, part.view, part.view);
        CHECK(max_difference(values_of(part.view), values_of(kept_view.block(box))) == 0);
      }
    });
  }
}

TEST_CASE("AdamW follows its formula") {
  Dice dice(5);
  for_each_vector_target([&] {
    for (int round = 0; round < 12; ++round) {
      const Shape shape = random_shape(dice);
      const DType dtype = dice.one_of({DType::f32, DType::f64});
      FilledArray g(dice, floating_type(dice), shape), w(dice, dtype, shape), m(dice, dtype, shape);
      FilledArray v(dice, dtype, shape, 1, 2), rounded(dice, DType::bf16, shape);
      const bool rounds = dice.flip();
      adamw({3, 0.5, 0.8, 0.9, 0.01, 0.1, 0.25}, g.view, w.view, m.view, v.view,
            rounds ? rounded.view : View{});
      for (std::size_t i = 0; i < g.values.size(); ++i) {
        m.values[i] = 0.8 * m.values[i] + 0.2 * g.values[i] / 4;
        v.values[i] = 0.9 * v.values[i] + 0.1 * std::pow(g.values[i] / 4, 2);
        const double spread = std::sqrt(v.values[i] / (1 - 0.729)) + 0.01;
        w.values[i] = 0.95 * w.values[i] - 0.5 * m.values[i] / (1 - 0.512) / spread;
      }
      for (const FilledArray* array : {&w, &m, &v}) check_close(array->view, array->values, dtype);
      check_close(rounded.view, rounds ? w.values : rounded.values, DType::bf16);
    }
  });
}
