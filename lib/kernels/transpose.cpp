#include "kernels/transpose.hpp"

#include <cstring>

#include "kernels/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE
template <class Word>
constexpr int square_side = 1;

template <class Word>
HWY_INLINE void transpose_square(const Word* from, Index /*from_stride*/, Word* to,
                                 Index /*to_stride*/) {
  std::memcpy(to, from, sizeof(Word));
}
#else
template <class Word>
constexpr int square_side = 16 / sizeof(Word);

// Interleaving row i with row i + side/2, log2(side) times over, transposes a square.
template <class Word>
HWY_INLINE void transpose_square(const Word* from, Index from_stride, Word* to, Index to_stride) {
  constexpr int side = square_side<Word>;
  const hn::Full128<Word> d;
  hn::Vec<decltype(d)> rows[side], mixed[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
#pragma GCC unroll 4
  for (int width = 1; width < side; width *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + side / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}
#endif

template <class Word>
void transpose_words(const ConstMatrix from, const Matrix to) {
  constexpr int side = square_side<Word>;
  const Word* source = from.at<Word>(0, 0);
  Word* target = to.at<Word>(0, 0);
  const Index whole_rows = from.rows / side * side, whole_cols = from.cols / side * side;
  for (Index row = 0; row < whole_rows; row += side) {
    for (int i = 0; i < side; ++i) prefetch_row(from, row + i + 2 * prefetch_distance);
    for (Index col = 0; col < whole_cols; col += side) {
      transpose_square(source + row * from.row_stride + col, from.row_stride,
                       target + col * to.row_stride + row, to.row_stride);
    }
  }
  for (Index row = whole_cols == from.cols ? whole_rows : 0; row < from.rows; ++row) {
    for (Index col = row < whole_rows ? whole_cols : 0; col < from.cols; ++col) {
      std::memcpy(target + col * to.row_stride + row, source + row * from.row_stride + col,
                  sizeof(Word));
    }
  }
}

void transpose_any(const ConstMatrix& from, const Matrix& to) {
  switch (size_of(from.dtype)) {
    case 1: return transpose_words<std::uint8_t>(from, to);
    case 2: return transpose_words<std::uint16_t>(from, to);
    case 4: return transpose_words<std::uint32_t>(from, to);
    default: return transpose_words<std::uint64_t>(from, to);
  }
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {

HWY_EXPORT(transpose_any);

void transpose_block(const ConstMatrix& from, const Matrix& to) {
  HWY_DYNAMIC_DISPATCH(transpose_any)(from, to);
}

}  // namespace shardmesh::kernels
#endif
