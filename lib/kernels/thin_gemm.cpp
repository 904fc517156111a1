#include "kernels/attention_rows.hpp"
#include "kernels/gemm_backends.hpp"
#include "kernels/staging.hpp"

namespace shardmesh::kernels {
namespace {

constexpr Index most_rows = 3, block_cols = 4096;

/// Adds `a * b` to `sums`, where the rows of `b` are dense.
void add_by_rows(const ConstMatrix& a, const ConstMatrix& b, const Matrix& sums) {
  constexpr Index block_depth = 32;
  float weights[most_rows * block_depth];
  for (Index first = 0; first < a.cols; first += block_depth) {
    const Range depth{first, std::min(a.cols, first + block_depth)};
    const Matrix wide = row_major(weights, a.rows, depth.size());
    update_matrix(a.col_block(depth), wide);
    for (Index row = 0; row < a.rows; ++row) {
      add_weighted_rows(b.row_block(depth), wide.at(row, 0), sums.at(row, 0));
    }
  }
}

/// Sets `sums` to `a * b`, where the rows of `a` and the columns of `b` are dense.
void set_by_columns(const ConstMatrix& a, const ConstMatrix& b, const Matrix& sums) {
  constexpr Index run = 32;
  for (Index first = 0; first < b.cols; first += run) {
    const ConstMatrix columns = b.col_block({first, std::min(b.cols, first + run)}).transposed();
    for (Index row = 0; row < a.rows; ++row) {
      row_dots(columns, {a.at(row, 0), a.dtype, columns.rows, a.cols, 0, 1}, sums.at(row, first));
    }
  }
}

}  // namespace

bool is_thin(const ConstMatrix& a, const ConstMatrix& b, DType precision) {
  return a.rows <= most_rows && precision != DType::f64 && a.dtype == precision &&
         b.dtype == precision && (b.col_stride == 1 || (b.row_stride == 1 && a.col_stride == 1));
}

void thin_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
               const GemmOptions& options) {
  const Index threads = b.rows * b.cols > 4 * task_elements ? thread_count() : 1;
  const Index width = std::min(block_cols, round_up(ceil_div(c.cols, threads), 16));
  parallel_ranges(c.cols, width, [&](Range cols) {
    alignas(64) float storage[most_rows * block_cols];
    const Matrix sums = row_major(storage, c.rows, cols.size());
    if (b.col_stride == 1) {
      std::fill_n(storage, c.rows * cols.size(), 0);
      add_by_rows(a, b.col_block(cols), sums);
    } else {
      set_by_columns(a, b.col_block(cols), sums);
    }
    if (options.epilogue) options.epilogue(sums, 0, cols.begin);
    update_matrix(sums, c.col_block(cols), {options.alpha, options.beta});
  });
}

}  // namespace shardmesh::kernels
