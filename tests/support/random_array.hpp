#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "shardmesh/core/view.hpp"
#include "support/compare.hpp"

namespace testing {

/// Seeded choices for property tests. The same seed gives the same choices on every rank.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  shardmesh::Index between(shardmesh::Index low, shardmesh::Index high) {
    return low + static_cast<shardmesh::Index>(engine_() % (high - low + 1));
  }
  bool flip() { return between(0, 1) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  void shuffle(std::vector<T>& values) {
    std::shuffle(values.begin(), values.end(), engine_);
  }
  /// Whole numbers, whose sums and products are exact in every element type.
  std::vector<double> integers(shardmesh::Index count, int low, int high) {
    std::vector<double> values(count);
    for (double& value : values) value = static_cast<double>(between(low, high));
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

/// An array whose dimensions lie in a random order in memory, with random padding between them.
class RandomArray {
 public:
  RandomArray(Dice& dice, shardmesh::DType dtype, const shardmesh::Shape& shape) {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    dice.shuffle(order);
    shardmesh::Dims strides = shape;
    shardmesh::Index stride = dice.between(0, 7) == 0 ? 2 : 1;
    for (const int dim : order) {
      strides[dim] = stride;
      stride = stride * std::max<shardmesh::Index>(shape[dim], 1) + dice.one_of({0, 0, 3});
    }
    storage_.assign(stride * size_of(dtype), padding);
    view = {storage_.data(), dtype, shape, strides};
  }
  RandomArray(const RandomArray&) = delete;
  RandomArray& operator=(const RandomArray&) = delete;

  /// True if nothing outside the view was written. It overwrites the elements.
  bool padding_intact() {
    assign(view, std::vector<double>(view.size(), 0));
    return std::count(storage_.begin(), storage_.end(), padding) ==
           std::ssize(storage_) - view.bytes();
  }

  /// Floating-point elements start as NaN.
  shardmesh::View view;

 private:
  static constexpr std::byte padding{0xFF};
  std::vector<std::byte> storage_;
};

}  // namespace testing
