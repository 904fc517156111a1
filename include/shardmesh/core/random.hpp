#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace shardmesh {

/// SplitMix64's finaliser: a bijection in which each input bit reaches each output bit.
constexpr std::uint64_t mix_bits(std::uint64_t word) {
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 27) * 0x94D049BB133111EB;
  return word ^ word >> 31;
}

/// Random numbers as a pure function of a seed and an index. Keyed by an element's global index,
/// they are the same on any mesh and any number of threads.
class RandomKey {
 public:
  constexpr explicit RandomKey(std::uint64_t seed) : key_(mix_bits(seed + golden)) {}

  /// An independent stream, such as one for each step or each rank.
  constexpr RandomKey fork(std::uint64_t stream) const { return RandomKey(~bits(stream)); }

  /// 64 uniform bits.
  constexpr std::uint64_t bits(std::uint64_t index) const {
    return mix_bits(key_ + index * golden);
  }

  /// Uniform on [0, 1).
  constexpr double uniform(std::uint64_t index) const {
    return static_cast<double>(bits(index) >> 11) * 0x1p-53;
  }

  /// Standard normal, by the Box-Muller transform.
  double normal(std::uint64_t index) const {
    const std::uint64_t word = bits(index);
    const double radius = std::sqrt(-2 * std::log((static_cast<double>(word >> 32) + 1) * 0x1p-32));
    const double turn = static_cast<double>(word & 0xFFFFFFFF) * 0x1p-32;
    return radius * std::cos(2 * std::numbers::pi * turn);
  }

 private:
  static constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
  std::uint64_t key_;
};

}  // namespace shardmesh
