#include <functional>
#include <numeric>

#include "kernels/each_target.hpp"
#include "sparse/blocks.hpp"
#include "sparse/gradients.hpp"

using namespace testing;
using sm::Index;

namespace {

sm::Selection select(const sm::GradientMethod& method, Floats& gradient, int seed = 0) {
  sm::CompressorInput input(gradient);
  return sm::make_compressor(method)->select(input, sm::RandomKey(seed));
}

/// In blocks that do not line up with the compressor's own.
Floats compress(const sm::GradientMethod& method, Floats gradient, int seed = 0) {
  const sm::Selection selection = select(method, gradient, seed);
  const sm::detail::PickRoom room;
  const sm::Picks picks = room.picks();
  Floats sent(gradient.size());
  for (Index begin = 0; begin < std::ssize(sent); begin += 20'011) {
    const Index count = selection.pick({begin, std::min(begin + 20'011, std::ssize(sent))}, picks);
    for (Index i = 0; i < count; ++i) sent[begin + picks.offsets[i]] = picks.values[i];
  }
  return sent;
}

double squares(const Floats& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [](double sum, double x) { return sum + x * x; });
}

/// The paper's closed form, by a sort: 1 / lambda.
double closed_form_magnitude(Floats sizes, double budget) {
  for (float& size : sizes) size = std::abs(size);
  std::sort(sizes.begin(), sizes.end(), std::greater());
  double sum = std::accumulate(sizes.begin(), sizes.end(), 0.0),
         allowed = (1 + budget) * squares(sizes);
  for (const double size : sizes) {
    if (size * sum <= allowed) break;
    sum -= size;
    allowed -= size * size;
  }
  return allowed / sum;
}

double expected_count(const Floats& gradient, double magnitude) {
  double count = 0;
  for (const double value : gradient) count += std::min(std::abs(value) / magnitude, 1.0);
  return count;
}

}  // namespace

TEST_CASE("each value is sent with its probability, so that its expectation is exact") {
  const bool uniform = GENERATE(false, true);
  const float unit = GENERATE(1.0F, 0x1p-145F, 0x1p110F);
  const sm::GradientMethod method =
      uniform ? sm::GradientMethod(sm::Uniform{0.25}) : sm::Unbiased{0.25};
  Floats gradient = heavy_gradient(203, 1);
  for (float& value : gradient) value *= unit;
  const double magnitude = select(method, gradient).shared_magnitude;
  constexpr int trials = 10'000;
  std::vector<double> totals(gradient.size());
  for (int trial = 0; trial < trials; ++trial) {
    const Floats sent = compress(method, gradient, trial);
    for (std::size_t i = 0; i < sent.size(); ++i) totals[i] += sent[i];
  }
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const double size = std::abs(gradient[i]);
    const double variance = uniform ? 3 * size * size : size * std::max(magnitude - size, 0.0);
    CAPTURE(uniform, unit, i);
    REQUIRE(std::abs(totals[i] / trials - gradient[i]) <= 4.5 * std::sqrt(variance / trials));
  }
}

TEST_CASE("a variance budget gives the closed form, and the greedy rounds converge to it") {
  const double budget = GENERATE(0.001, 0.1, 1.0, 30.0);
  Floats gradient = heavy_gradient(GENERATE(50, 100'000), 2);
  CAPTURE(budget, gradient.size());
  const double optimum = closed_form_magnitude(gradient, budget);
  const double density = expected_count(gradient, optimum) / std::ssize(gradient);
  REQUIRE(std::abs(select(sm::Unbiased{.variance_budget = budget}, gradient).shared_magnitude /
                       optimum -
                   1) < 1e-4);
  REQUIRE(std::abs(select(sm::Unbiased{density}, gradient).shared_magnitude / optimum - 1) < 1e-4);
}

TEST_CASE("the measured variance meets its budget, and is below uniform sampling's") {
  const Floats gradient = heavy_gradient(200'000, 3);
  const Floats sent = compress(sm::Unbiased{.variance_budget = 0.5}, gradient);
  REQUIRE(std::abs(squares(sent) / squares(gradient) - 1.5) < 0.02);
  const double density = static_cast<double>(count_nonzero(sent)) / std::ssize(sent);
  REQUIRE(squares(compress(sm::Uniform{density}, gradient)) > 1.5 * squares(sent));
}

TEST_CASE("a target density is met, even by values over forty orders of magnitude") {
  Floats gradient(100'000);
  for (Index i = 0; i < std::ssize(gradient); ++i) {
    gradient[i] = static_cast<float>(std::pow(10, 40 * sm::RandomKey(4).uniform(i) - 20));
  }
  for (const double density : {0.001, 0.1, 0.9}) {
    const double magnitude = select(sm::Unbiased{density}, gradient).shared_magnitude;
    REQUIRE(std::abs(expected_count(gradient, magnitude) / (density * 100'000) - 1) < 1e-4);
  }
}

TEST_CASE("picks are independent of their neighbours") {
  const Floats sent = compress(sm::Uniform{0.25}, Floats(1 << 20, 1));
  for (const Index lag : {1, 2, 3, 16, 256, 4096, 20'011}) {
    double both = 0;
    for (Index i = 0; i < 1'000'000; ++i) both += sent[i] * sent[i + lag] / 16;
    CAPTURE(lag);
    REQUIRE(std::abs(both - 62'500) < 4.5 * 290);
  }
}

TEST_CASE("top-k is exact, whatever the ties and however its sample misleads") {
  for (int seed = 0; seed < 150; ++seed) {
    const sm::RandomKey random(seed);
    const auto length = static_cast<Index>(std::pow(150'000, random.uniform(0)));
    const Index k = 1 + static_cast<Index>(std::pow(random.uniform(1), 3) * (length - 1));
    Floats gradient = seed % 3 == 0 ? heavy_gradient(length, seed) : whole_gradient(length, seed);
    if (seed % 10 == 1) std::fill(gradient.begin(), gradient.end(), -0x1p-149F);
    // Just the values that the sample will look at are huge, or tiny.
    for (Index i = 0; seed % 10 >= 6 && i < length / 64; ++i) {
      gradient[sm::RandomKey(0).bits(i) % length] = (seed % 2 == 0 ? 1e6F : 1e-9F) * (i + 1);
    }
    if (k == length) continue;
    CAPTURE(seed, length, k);
    const Floats sent = compress(sm::TopK{static_cast<double>(k) / length}, gradient);
    REQUIRE(difference(sent, take_largest(gradient, k)) == 0);
  }
}

TEST_CASE("every instruction set picks the same values") {
  const Floats gradient = heavy_gradient(50'003, 5);
  for (const sm::GradientMethod& method :
       {sm::GradientMethod(sm::Unbiased{0.1}), {sm::TopK{0.1}}, {sm::Uniform{0.1}}}) {
    const Floats first = compress(method, gradient);
    for_each_vector_target([&] { REQUIRE(difference(compress(method, gradient), first) < 1e-4); });
  }
}
