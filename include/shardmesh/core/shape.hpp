#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <string>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

/// The most dimensions that a tensor can have.
inline constexpr int max_dims = 8;

/// `dividend / divisor` rounded up, for a non-negative dividend and a positive divisor.
constexpr Index ceil_div(Index dividend, Index divisor) {
  return dividend / divisor + (dividend % divisor != 0);
}

/// The least multiple of `step` that is not below `value`.
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

/// The indices from `begin` up to, but not including, `end`.
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Index index) const { return begin <= index && index < end; }
  constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  /// The same indices, counted from `origin`.
  constexpr Range relative_to(Index origin) const { return {begin - origin, end - origin}; }
  friend constexpr bool operator==(Range, Range) = default;
};

/// The common indices; of size 0 if there are none.
constexpr Range intersect(Range a, Range b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// Piece `part` of `whole` cut in `parts` runs of whole granules. Earlier pieces take the spare
/// granules, and the last granule may be short.
constexpr Range balanced_part(Range whole, Index parts, Index part, Index granule = 1) {
  const Index granules = ceil_div(whole.size(), granule);
  const auto start = [&](Index p) {
    const Index before = granules / parts * p + std::min(p, granules % parts);
    return before == granules ? whole.end : whole.begin + before * granule;
  };
  return {start(part), start(part + 1)};
}

/// Up to `max_dims` sizes, strides or coordinates, held without allocation.
class Dims {
 public:
  Dims() = default;
  /// Throws past `max_dims` values, as `push_back` does.
  Dims(std::initializer_list<Index> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const Index> values) {
    for (const Index value : values) push_back(value);
  }

  void push_back(Index value) {
    if (size_ == max_dims) refuse_another();
    values_[size_++] = value;
  }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index& operator[](int dim) { return values_[dim]; }
  Index operator[](int dim) const { return values_[dim]; }
  Index back() const { return values_[size_ - 1]; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return values_.data() + size_; }
  friend bool operator==(const Dims&, const Dims&) = default;

 private:
  [[noreturn]] static void refuse_another();

  std::array<Index, max_dims> values_{};
  int size_ = 0;
};

/// The size of each dimension. No dimensions make a scalar.
using Shape = Dims;

/// The number of elements, unchecked: see `require_valid`.
inline Index element_count(const Shape& shape) {
  Index count = 1;
  for (const Index size : shape) count *= size;
  return count;
}

/// Throws if a size is negative, or if the sizes that are not 0 multiply to more than 2^56.
void require_valid(const Shape& shape);

/// The strides, in elements, of a dense array whose last index varies fastest.
Dims row_major_strides(const Shape& shape);

/// The strides, in elements, of a dense array whose first index varies fastest.
Dims column_major_strides(const Shape& shape);

/// A rectangular part of an array.
struct Box {
  Dims origin;
  Shape shape;

  Range operator[](int dim) const { return {origin[dim], origin[dim] + shape[dim]}; }
  void push_back(Range range) {
    origin.push_back(range.begin);
    shape.push_back(range.size());
  }
  bool empty() const { return element_count(shape) == 0; }
  friend bool operator==(const Box&, const Box&) = default;
};

/// The common part of two boxes with the same number of dimensions.
Box intersect(const Box& a, const Box& b);

/// Such as "[4096, 1000]".
std::string to_string(const Dims& dims);

/// A byte count for people, such as "33.6 MB".
std::string bytes_to_string(double bytes);

}  // namespace shardmesh
