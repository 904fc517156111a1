#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "shardmesh/sparse/method.hpp"
#include "support/catch.hpp"
#include "support/compare.hpp"

namespace testing {

using Floats = std::vector<float>;

/// Values over several orders of magnitude, a few of them 0.
inline Floats heavy_gradient(sm::Index length, std::uint64_t seed) {
  const sm::RandomKey key(seed);
  Floats values(length);
  for (sm::Index i = 0; i < length; ++i) {
    const double centred = key.uniform(2 * i) - 0.5;
    values[i] = std::abs(centred) < 0.01
                    ? 0
                    : static_cast<float>(centred / std::sqrt(key.uniform(2 * i + 1)));
  }
  return values;
}

/// Whole numbers that bf16 holds, whose sums f32 holds.
inline Floats whole_gradient(sm::Index length, std::uint64_t seed) {
  const sm::RandomKey key(seed);
  Floats values(length);
  for (sm::Index i = 0; i < length; ++i) values[i] = static_cast<float>(key.bits(i) % 511) - 255;
  return values;
}

inline bool same_bits(const Floats& a, const Floats& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), 4 * a.size()) == 0);
}

inline double difference(const Floats& a, const Floats& b) {
  return max_difference(values_of(std::span(a)), values_of(std::span(b)));
}

inline sm::Index count_nonzero(const Floats& values) {
  return std::count_if(values.begin(), values.end(), [](float x) { return x != 0; });
}

/// Takes the `k` largest magnitudes out of `values`, by a sort.
inline Floats take_largest(Floats& values, sm::Index k) {
  std::vector<std::pair<float, sm::Index>> order;
  for (const float value : values) order.emplace_back(-std::abs(value), order.size());
  std::nth_element(order.begin(), order.begin() + k, order.end());
  Floats taken(values.size());
  for (sm::Index i = 0; i < k; ++i) std::swap(taken[order[i].second], values[order[i].second]);
  return taken;
}

inline std::vector<sm::GradientMethod> all_methods(double density) {
  return {sm::Dense{},
          sm::Bf16{},
          sm::Unbiased{density},
          sm::TopK{density},
          sm::Uniform{density},
          sm::Unbiased{.variance_budget = 1.0},
          sm::Unbiased{.density = density, .resparsify = true}};
}

}  // namespace testing
