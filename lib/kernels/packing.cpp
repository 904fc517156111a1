#include "kernels/packing.hpp"

#include <cstring>

#include "kernels/matrix_update.hpp"
#include "kernels/prefetch.hpp"
#include "kernels/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/packing.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class D, class From>
HWY_INLINE auto load_upper_half(D d, const From* from) {
  if constexpr (std::is_same_v<From, BFloat16>) {
    return hn::BitCast(hn::RebindToUnsigned<D>(), load(d, from));
  } else {
    return round_to_upper_half(d, load(d, from));
  }
}

// One row of a strip: 32-bit words, each an f32 or the bf16 values of `first` and `second`.
template <bool pairs, class From>
HWY_INLINE void pack_strip_row(const From* first, const From* second, Index cols,
                               std::uint32_t* words) {
  for_each_vector<float>(cols, [=](auto d, Index i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> du;
    if constexpr (pairs) {
      const auto low = hn::ShiftRight<16>(load_upper_half(d, first + i));
      const auto high = hn::And(load_upper_half(d, second + i), hn::Set(du, 0xFFFF0000));
      hn::StoreU(hn::Or(low, high), du, words + i);
    } else {
      hn::StoreU(hn::BitCast(du, load(d, first + i)), du, words + i);
    }
  });
}

template <bool pairs, class From>
void pack_rows(const ConstMatrix b, Index strip_words, std::uint32_t* packed) {
  static constexpr From zeros[strip_cols] = {};
  constexpr Index step = pairs ? 2 : 1;
  for (Index row = 0; row < b.rows; row += step) {
    // Reading two rows by turns defeats the hardware's prefetcher even in a dense matrix.
    for (Index i = 0; i < step; ++i) prefetch_any_row(b, row + i + prefetch_distance);
    std::uint32_t* words = packed + row / step * strip_cols;
    for (Index col = 0; col < b.cols; col += strip_cols, words += strip_words) {
      const From* first = b.at<From>(row, col);
      const From* second = row + 1 < b.rows ? first + b.row_stride : zeros;
      pack_strip_row<pairs>(first, second, std::min(strip_cols, b.cols - col), words);
    }
  }
}

void pack_row_major(const ConstMatrix& b, DType precision, Index strip_words,
                    std::uint32_t* packed) {
  if (precision == DType::bf16) {
    if (b.dtype == DType::bf16) return pack_rows<true, BFloat16>(b, strip_words, packed);
    return pack_rows<true, float>(b, strip_words, packed);
  }
  if (b.dtype == DType::bf16) return pack_rows<false, BFloat16>(b, strip_words, packed);
  return pack_rows<false, float>(b, strip_words, packed);
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(pack_row_major);

// Converts columns while they are dense, and then turns them as 32-bit words.
void pack_columns(const ConstMatrix& b, DType precision, Index strip_words, std::uint32_t* packed) {
  constexpr Index block_cols = 16, block_words = 256;
  alignas(64) std::int32_t buffer[block_cols * block_words];
  const Index per_word = 4 / size_of(precision), block_rows = block_words * per_word;
  for (Index col = 0; col < b.cols; col += block_cols) {
    const Range cols{col, std::min(col + block_cols, b.cols)};
    std::uint32_t* strip = packed + col / strip_cols * strip_words + col % strip_cols;
    for (Index row = 0; row < b.rows; row += block_rows) {
      const Range rows{row, std::min(row + block_rows, b.rows)};
      const Index depth = padded_depth(rows.size(), precision), words = depth / per_word;
      pack_left(b.block(rows, cols).transposed(),
                {reinterpret_cast<std::byte*>(buffer), precision, cols.size(), depth, depth, 1});
      auto* target = reinterpret_cast<std::int32_t*>(strip + row / per_word * strip_cols);
      transpose_block(row_major(buffer, cols.size(), words),
                      row_major(target, words, cols.size(), strip_cols));
    }
  }
}

}  // namespace

void pack_left(const ConstMatrix& a, const Matrix& packed) {
  const Index element = size_of(packed.dtype);
  update_matrix(a, packed.block({0, a.rows}, {0, a.cols}));
  for (Index row = 0; a.cols < packed.cols && row < a.rows; ++row) {
    std::memset(packed.at(row, a.cols), 0, (packed.cols - a.cols) * element);
  }
  std::memset(packed.at(a.rows, 0), 0, (packed.rows - a.rows) * packed.cols * element);
}

void pack_right(const ConstMatrix& b, DType precision, std::byte* packed) {
  const Index per_word = 4 / size_of(precision);
  const Index strip_words = padded_depth(b.rows, precision) / per_word * strip_cols;
  auto* words = reinterpret_cast<std::uint32_t*>(packed);
  for (Index col = 0; col < b.cols; col += strip_cols) {
    const Index filled = col + strip_cols <= b.cols ? b.rows / per_word * strip_cols : 0;
    std::memset(words + col / strip_cols * strip_words + filled, 0, (strip_words - filled) * 4);
  }
  if (b.col_stride == 1 && b.dtype != DType::f64) {
    HWY_DYNAMIC_DISPATCH(pack_row_major)(b, precision, strip_words, words);
  } else {
    pack_columns(b, precision, strip_words, words);
  }
}

}  // namespace shardmesh::kernels
#endif
