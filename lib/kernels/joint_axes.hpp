#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::kernels {

/// The dimensions of `count` arrays of one shape that is not empty: ordered by the strides of the
/// first array, shortest first, and merged wherever all the arrays allow it.
template <std::size_t count>
class JointAxes {
 public:
  using Offsets = std::array<Index, count>;

  struct Axis {
    Index size = 1;
    Offsets strides{};
  };

  /// A piece of axes 0 (its columns) and 1 (its rows) at one place along the others.
  struct Block {
    Range rows;
    Range cols;
    Offsets offsets;  ///< Of its first element.
  };

  JointAxes(const Shape& shape, const std::array<const Dims*, count>& strides) {
    for (int dim = shape.size() - 1; dim >= 0; --dim) {
      if (shape[dim] == 1) continue;
      Axis axis{shape[dim]};
      for (std::size_t i = 0; i < count; ++i) axis.strides[i] = (*strides[i])[dim];
      int at = size_++;
      for (; at > 0 && axes_[at - 1].strides[0] > axis.strides[0]; --at) axes_[at] = axes_[at - 1];
      axes_[at] = axis;
    }
    int last = 0;
    for (int at = 1; at < size_; ++at) {
      const Axis axis = std::exchange(axes_[at], {});
      if (continues(axes_[last], axis)) {
        axes_[last].size *= axis.size;
      } else {
        axes_[++last] = axis;
      }
    }
    size_ = std::max(last + 1, 2);
  }

  /// At least two; spare ones have size 1.
  int size() const { return size_; }
  Axis& operator[](int axis) { return axes_[axis]; }
  const Axis& operator[](int axis) const { return axes_[axis]; }

  /// Runs `task` in parallel over blocks of at most `height` by `width` that cover the arrays.
  void for_each_block(Index height, Index width, FunctionRef<void(const Block&)> task) const {
    const Axis &cols = axes_[0], &rows = axes_[1];
    if (size_ == 2 && rows.size <= height && cols.size <= width) {
      return task({{0, rows.size}, {0, cols.size}, {}});
    }
    const Index across = ceil_div(cols.size, width), down = ceil_div(rows.size, height);
    Index blocks = across * down;
    for (int axis = 2; axis < size_; ++axis) blocks *= axes_[axis].size;
    constexpr Index least_elements = Index{1} << 15;
    const Index elements = std::min(height, rows.size) * std::min(width, cols.size);
    parallel_ranges(blocks, ceil_div(least_elements, elements), [&](Range run) {
      for (Index index = run.begin; index < run.end; ++index) {
        const Index col = index % across * width, row = index / across % down * height;
        Block block{{row, std::min(row + height, rows.size)},
                    {col, std::min(col + width, cols.size)}};
        advance(block.offsets, cols, col);
        advance(block.offsets, rows, row);
        for (Index axis = 2, rest = index / across / down; rest > 0; rest /= axes_[axis++].size) {
          advance(block.offsets, axes_[axis], rest % axes_[axis].size);
        }
        task(block);
      }
    });
  }

  /// The part that `block` covers of array number `array`, which is `view`.
  template <class Byte>
  BasicMatrix<Byte> matrix(const Block& block, std::size_t array,
                           const BasicView<Byte>& view) const {
    return {view.data + block.offsets[array] * size_of(view.dtype),
            view.dtype,
            block.rows.size(),
            block.cols.size(),
            axes_[1].strides[array],
            axes_[0].strides[array]};
  }

 private:
  static bool continues(const Axis& inner, const Axis& outer) {
    for (std::size_t i = 0; i < count; ++i) {
      if (outer.strides[i] != inner.strides[i] * inner.size) return false;
    }
    return true;
  }

  static void advance(Offsets& offsets, const Axis& axis, Index steps) {
    for (std::size_t i = 0; i < count; ++i) offsets[i] += steps * axis.strides[i];
  }

  std::array<Axis, max_dims> axes_;
  int size_ = 0;
};

}  // namespace shardmesh::kernels
