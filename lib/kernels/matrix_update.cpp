#include "kernels/matrix_update.hpp"

#include <cmath>
#include <cstring>

#include "kernels/prefetch.hpp"
#include "kernels/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matrix_update.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardmesh::kernels::HWY_NAMESPACE {

template <class Lane, class From, class To>
void update_rows(const ConstMatrix from, const Matrix to, const Update& update) {
  const auto alpha = static_cast<Lane>(update.alpha), beta = static_cast<Lane>(update.beta);
  for (Index row = 0; row < to.rows; ++row) {
    prefetch_row(from, row + prefetch_distance);
    prefetch_row(to, row + prefetch_distance);
    const From* x = from.at<From>(row, 0);
    To* y = to.at<To>(row, 0);
    if (update.beta != 0) {
      for_each_vector<Lane>(to.cols, [=](auto d, Index i) HWY_ATTR {
        const auto kept = hn::Mul(hn::Set(d, beta), load(d, y + i));
        store(hn::MulAdd(hn::Set(d, alpha), load(d, x + i), kept), d, y + i);
      });
    } else if (update.alpha != 1) {
      for_each_vector<Lane>(to.cols, [=](auto d, Index i) HWY_ATTR {
        store(hn::Mul(hn::Set(d, alpha), load(d, x + i)), d, y + i);
      });
    } else if constexpr (std::is_same_v<From, To>) {
      std::memmove(y, x, to.cols * sizeof(To));
    } else {
      for_each_vector<Lane>(to.cols, [=](auto d, Index i) HWY_ATTR {
        prefetch_beyond(x + i);
        store(load(d, x + i), d, y + i);
      });
    }
  }
}

// False for a pair of types that has no vector code.
bool update_row_major(const ConstMatrix& from, const Matrix& to, const Update& update) {
  using enum DType;
  const auto types = [&](DType x, DType y) { return from.dtype == x && to.dtype == y; };
  if (types(f32, f32)) {
    update_rows<float, float, float>(from, to, update);
  } else if (types(f32, bf16)) {
    update_rows<float, float, BFloat16>(from, to, update);
  } else if (types(bf16, f32)) {
    update_rows<float, BFloat16, float>(from, to, update);
  } else if (types(bf16, bf16)) {
    update_rows<float, BFloat16, BFloat16>(from, to, update);
#if HWY_HAVE_FLOAT64
  } else if (types(f64, f64)) {
    update_rows<double, double, double>(from, to, update);
#endif
  } else {
    return false;
  }
  return true;
}

}  // namespace shardmesh::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardmesh::kernels {
namespace {

HWY_EXPORT(update_row_major);

// Integers are combined as integers, so that they stay exact past 2^53.
template <class From, class To>
void update_elements(const ConstMatrix from, const Matrix to, const Update update) {
  using Wide =
      std::conditional_t<std::is_integral_v<From> && std::is_integral_v<To>, Index, double>;
  const auto apply = [&](auto result) {
    for (Index row = 0; row < to.rows; ++row) {
      const From* x = from.at<From>(row, 0);
      To* y = to.at<To>(row, 0);
      for (Index col = 0; col < to.cols; ++col) {
        To& target = y[col * to.col_stride];
        target = static_cast<To>(result(static_cast<Wide>(x[col * from.col_stride]), target));
      }
    }
  };
  if (update.is_copy()) {
    apply([](Wide x, const To&) { return x; });
  } else if (update.kind != Update::Kind::linear) {
    const bool larger = update.kind == Update::Kind::max;
    apply([=](Wide x, Wide y) { return std::isnan(x) || (larger ? x > y : x < y) ? x : y; });
  } else if (update.alpha == 1 && update.beta == 1) {
    apply([](Wide x, Wide y) { return x + y; });
  } else {
    apply([=](Wide x, const To& y) {
      return update.alpha * x + (update.beta == 0 ? 0 : update.beta * static_cast<Wide>(y));
    });
  }
}

// `from` is column-major and `to` row-major. Each block turns in a buffer whose rows, unlike those
// of a matrix with a power-of-two stride, do not evict each other.
void update_turning(const ConstMatrix& from, const Matrix& to, const Update& update) {
  constexpr Index buffer_bytes = 32768, run_bytes = 128;
  alignas(64) std::byte buffer[buffer_bytes];
  const Index block_cols = run_bytes / size_of(from.dtype), block_rows = buffer_bytes / run_bytes;
  for (Index row = 0; row < to.rows; row += block_rows) {
    const Range rows{row, std::min(row + block_rows, to.rows)};
    for (Index col = 0; col < to.cols; col += block_cols) {
      const Range cols{col, std::min(col + block_cols, to.cols)};
      const Matrix turned{buffer, from.dtype, rows.size(), cols.size(), cols.size(), 1};
      transpose_block(from.block(rows, cols).transposed(), turned);
      update_matrix(turned, to.block(rows, cols), update);
    }
  }
}

}  // namespace

void update_matrix(ConstMatrix from, Matrix to, const Update& update) {
  if (to.empty()) return;
  if (to.cols == 1 || (to.rows > 1 && to.row_stride < to.col_stride)) {
    from = from.transposed();
    to = to.transposed();
  }
  if (to.col_stride == 1 && from.col_stride == 1) {
    if (from.row_stride == to.cols && to.row_stride == to.cols) {
      from.cols = to.cols *= to.rows;
      from.rows = to.rows = 1;
    }
    if (update.kind == Update::Kind::linear &&
        HWY_DYNAMIC_DISPATCH(update_row_major)(from, to, update)) {
      return;
    }
    if (update.is_copy() && from.dtype == to.dtype) {
      for (Index row = 0; row < to.rows; ++row) {
        std::memmove(to.at(row, 0), from.at(row, 0), to.cols * size_of(to.dtype));
      }
      return;
    }
  } else if (to.col_stride == 1 && from.row_stride == 1 && to.rows > 1) {
    return update_turning(from, to, update);
  }
  with_element_type(from.dtype, [&]<class From>(From) {
    with_element_type(to.dtype, [&]<class To>(To) { update_elements<From, To>(from, to, update); });
  });
}

}  // namespace shardmesh::kernels
#endif
