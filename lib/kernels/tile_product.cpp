#include "kernels/tile_product.hpp"

#include <cstring>

#include "kernels/gemm_backends.hpp"
#include "kernels/matrix_update.hpp"
#include "kernels/onednn.hpp"

namespace shardmesh::kernels {
namespace {

bool has_packed_kernel(DType precision) {
  return precision != DType::f64 && !onednn::packed_kernel(precision).empty();
}

}  // namespace

DType tile_precision(DType dtype) {
  return has_packed_kernel(dtype) ? dtype : accumulator_of(dtype);
}

Matrix LeftTile::pack(const ConstMatrix& a, Index rows) const {
  const Matrix packed = storage_.matrix(precision_, rows, padded_depth(a.cols, precision_));
  pack_left(a, packed);
  return packed;
}

void StripSums::clear() const {
  if (storage_.size() > 0) std::memset(storage_.data(), 0, storage_.size());
}

Matrix StripSums::padded(Index strip, Range rows) const {
  const Index width = round_up(cols(strip).size(), col_step);
  const Index offset = strip * strip_cols * rows_ + rows.begin * width;
  return {storage_.data() + offset * size_of(lane_), lane_, rows.size(), width, width, 1};
}

void StripSums::write(double factor, const Matrix& to) const {
  for (Index strip = 0; strip < strips(); ++strip) {
    update_matrix(part(strip, {0, to.rows}), to.col_block(cols(strip)), {factor, 0});
  }
}

RightTile::RightTile(DType precision, Index most_depth, Index most_cols)
    : precision_(precision),
      for_onednn_(has_packed_kernel(precision)),
      storage_(padded_depth(most_depth, precision) * round_up(most_cols, strip_cols) *
               size_of(precision)) {}

void RightTile::pack(const ConstMatrix& b) {
  depth_ = padded_depth(b.rows, precision_);
  cols_ = round_up(b.cols, strip_cols);
  if (for_onednn_) return pack_right(b, precision_, storage_.data());
  pack_left(b, storage_.matrix(precision_, depth_, cols_));
}

void RightTile::multiply(const ConstMatrix& left, Index first_col, const Matrix& product) const {
  run(left, 0, first_col, product, /*accumulate=*/false);
}

void RightTile::multiply_add(const ConstMatrix& left, Index first_row, const StripSums& sums,
                             Index sum_row) const {
  for (Index strip = 0; strip < sums.strips(); ++strip) {
    run(left, first_row, strip * strip_cols, sums.padded(strip, {sum_row, sum_row + left.rows}),
        /*accumulate=*/true);
  }
}

void RightTile::run(const ConstMatrix& left, Index first_row, Index first_col,
                    const Matrix& product, bool accumulate) const {
  if (for_onednn_) {
    const Index offset = first_col * depth_ + first_row * strip_cols;
    return onednn::multiply_packed(left, storage_.data() + offset * size_of(precision_), product,
                                   accumulate);
  }
  const Matrix right =
      storage_.matrix(precision_, depth_, cols_)
          .block({first_row, first_row + left.cols}, {first_col, first_col + product.cols});
  blas_gemm(left, right, product, precision_, {.beta = accumulate ? 1.0 : 0.0});
}

}  // namespace shardmesh::kernels
