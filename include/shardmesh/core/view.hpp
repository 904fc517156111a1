#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "shardmesh/core/shape.hpp"

namespace shardmesh {

/// A borrowed strided matrix. Strides count elements and are not negative.
template <class Byte>
struct BasicMatrix {
  Byte* data = nullptr;
  DType dtype = DType::f32;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 1;

  bool empty() const { return rows == 0 || cols == 0; }
  /// The address of an element, which the caller knows to be a `T`.
  template <class T = Byte>
  auto* at(Index row, Index col) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data +
                                      (row * row_stride + col * col_stride) * size_of(dtype));
  }
  BasicMatrix block(Range row_range, Range col_range) const {
    Byte* first =
        row_range.empty() || col_range.empty() ? data : at(row_range.begin, col_range.begin);
    return {first, dtype, row_range.size(), col_range.size(), row_stride, col_stride};
  }
  BasicMatrix row_block(Range range) const { return block(range, {0, cols}); }
  BasicMatrix col_block(Range range) const { return block({0, rows}, range); }
  BasicMatrix transposed() const { return {data, dtype, cols, rows, col_stride, row_stride}; }
  operator BasicMatrix<const std::byte>() const
    requires(!std::is_const_v<Byte>)
  {
    return {data, dtype, rows, cols, row_stride, col_stride};
  }
};
using Matrix = BasicMatrix<std::byte>;
using ConstMatrix = BasicMatrix<const std::byte>;

/// `std::byte`, const if `T` is.
template <class T>
using ByteOf = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;

/// A row-major matrix over `data`, dense unless a `row_stride` is given.
template <class T>
BasicMatrix<ByteOf<T>> row_major(T* data, Index rows, Index cols, Index row_stride = -1) {
  return {reinterpret_cast<ByteOf<T>*>(data),
          dtype_of<T>,
          rows,
          cols,
          row_stride < 0 ? cols : row_stride,
          1};
}

/// A borrowed strided array of any number of dimensions. Strides count elements and are not
/// negative. Its elements are ordered as in a row-major array of the same shape.
template <class Byte>
struct BasicView {
  Byte* data = nullptr;
  DType dtype = DType::u8;
  Shape shape{0};
  Dims strides{1};

  BasicView() = default;
  BasicView(Byte* first, DType type, const Shape& sizes, const Dims& steps)
      : data(first), dtype(type), shape(sizes), strides(steps) {}
  /// A dense run of `count` elements.
  BasicView(Byte* first, DType type, Index count) : data(first), dtype(type), shape{count} {}
  template <class T, std::size_t extent>
    requires std::is_convertible_v<ByteOf<T>*, Byte*>
  BasicView(std::span<T, extent> values)
      : BasicView(reinterpret_cast<Byte*>(values.data()), dtype_of<T>, std::ssize(values)) {}
  template <class Other>
    requires std::is_convertible_v<Other*, Byte*>
  BasicView(const BasicMatrix<Other>& m)
      : BasicView(m.data, m.dtype, {m.rows, m.cols}, {m.row_stride, m.col_stride}) {}
  template <class Other>
    requires(!std::is_same_v<Other, Byte> && std::is_convertible_v<Other*, Byte*>)
  BasicView(const BasicView<Other>& v) : BasicView(v.data, v.dtype, v.shape, v.strides) {}

  Index size() const { return element_count(shape); }
  Index bytes() const { return size() * size_of(dtype); }
  /// True if the elements lie in order, with no gaps.
  bool contiguous() const {
    Index expected = 1;
    for (int dim = shape.size() - 1; dim >= 0; --dim) {
      if (shape[dim] != 1 && strides[dim] != expected) return size() == 0;
      expected *= shape[dim];
    }
    return true;
  }
  BasicView block(const Box& box) const {
    Index offset = 0;
    for (int dim = 0; dim < shape.size(); ++dim) offset += box.origin[dim] * strides[dim];
    return {box.empty() ? data : data + offset * size_of(dtype), dtype, box.shape, strides};
  }
  /// Some elements of a view of one dimension.
  BasicView part(Range range) const { return block({{range.begin}, {range.size()}}); }
  /// A view of two dimensions as a matrix.
  BasicMatrix<Byte> matrix() const {
    return {data, dtype, shape[0], shape[1], strides[0], strides[1]};
  }
};
using View = BasicView<std::byte>;
using ConstView = BasicView<const std::byte>;

}  // namespace shardmesh
