#pragma once

#include <cmath>

#include "shardmesh/core/threads.hpp"
#include "support/catch.hpp"
#include "support/random_array.hpp"

namespace testing {

inline shardmesh::DType floating_type(Dice& dice) {
  using enum shardmesh::DType;
  return dice.one_of({f64, f32, bf16});
}

/// What a result of size about 1 may be off by after a few roundings.
inline double tolerance(shardmesh::DType dtype) {
  return dtype == shardmesh::DType::f64 ? 1e-11 : dtype == shardmesh::DType::f32 ? 2e-5 : 3e-2;
}

/// A RandomArray of values between `low` and `high`.
struct FilledArray : RandomArray {
  FilledArray(Dice& dice, shardmesh::DType dtype, const shardmesh::Shape& shape, int low = -2,
              int high = 2)
      : RandomArray(dice, dtype, shape), values(dice.integers(view.size(), low * 64, high * 64)) {
    for (double& value : values) value /= 64;
    assign(view, values);
    values = values_of(view);
  }

  /// As they were stored, in row-major order.
  std::vector<double> values;
};

/// Checks that `view` holds `expected`, to the tolerance of `dtype` relative to the largest value.
inline void check_close(const shardmesh::ConstView& view, const std::vector<double>& expected,
                        shardmesh::DType dtype) {
  double largest = 1;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  CHECK(max_difference(values_of(view), expected) <= largest * tolerance(dtype));
}

/// Checks that `compute` leaves the same bits in `result` on one thread and on three.
template <class Compute>
void check_same_on_any_threads(const shardmesh::ConstView& result, const Compute& compute) {
  shardmesh::set_thread_count(3);
  compute();
  const std::vector<double> threaded = values_of(result);
  shardmesh::set_thread_count(1);
  compute();
  shardmesh::set_thread_count(0);
  CHECK(max_difference(values_of(result), threaded) == 0);
}

}  // namespace testing
