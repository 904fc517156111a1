#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "shardmesh/core/dtype.hpp"

// Measuring and picking values by magnitude. Each call is for one block, on the calling thread.
namespace shardmesh::kernels {

/// Sums over some values.
struct Magnitudes {
  Index nonzero = 0;
  double sum = 0;  ///< Of absolute values. It is finite exactly if all of them are.
  double sum_of_squares = 0;
  float largest = 0;

  Magnitudes& operator+=(const Magnitudes& other) {
    nonzero += other.nonzero;
    sum += other.sum;
    sum_of_squares += other.sum_of_squares;
    largest = other.largest > largest ? other.largest : largest;
    return *this;
  }
};

/// Leaves out the values whose magnitude is above `ceiling`.
Magnitudes measure(std::span<const float> values,
                   float ceiling = std::numeric_limits<float>::infinity());

/// `values += addend`, and then as `measure`.
Magnitudes add_and_measure(std::span<float> values, const float* addend);

/// Copies `values` to `to` and leaves zeros behind, in half the time of two passes.
void move_out(std::span<float> values, float* to);

/// The kernels below may scribble on this many elements past those that they report.
inline constexpr Index selection_slack = 64;

/// Writes the magnitudes above `floor` and up to `ceiling` to `inside`. Returns their number.
Index collect_band(std::span<const float> values, float floor, float ceiling, float* inside);

/// Where picked values go, with their ascending offsets in the block.
struct Picks {
  std::uint32_t* offsets = nullptr;
  float* values = nullptr;
};

/// Picks NaNs and the values whose magnitude is above `floor`. Returns their number.
Index pick_above(std::span<const float> values, float floor, Picks picks);

/// Picks each value with probability `min(|value| / magnitude, 1)`, and raises it to at least
/// `magnitude`. The picks depend on `random_bits`, and not on the CPU.
Index pick_by_magnitude(std::span<const float> values, float magnitude, std::uint64_t random_bits,
                        Picks picks);

/// Picks each value other than 0 with one `probability`, and divides it by that.
Index pick_uniformly(std::span<const float> values, float probability, std::uint64_t random_bits,
                     Picks picks);

}  // namespace shardmesh::kernels
