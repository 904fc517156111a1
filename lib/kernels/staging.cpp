#include "kernels/staging.hpp"

#include "core/fail.hpp"

namespace shardmesh::kernels {

void require_alike(std::string_view operation, std::initializer_list<ConstMatrix> matrices) {
  const ConstMatrix& first = *matrices.begin();
  for (const ConstMatrix& matrix : matrices) {
    if (matrix.rows != first.rows || matrix.cols != first.cols) {
      fail("{}: the matrices are {} x {} and {} x {}", operation, first.rows, first.cols,
           matrix.rows, matrix.cols);
    }
    require_floating(operation, matrix.dtype);
  }
}

void require_shape(std::string_view operation, std::string_view what, const Shape& actual,
                   const Shape& expected) {
  if (actual == expected) return;
  fail("{}: the shape of {} is {}, not {}", operation, what, to_string(actual),
       to_string(expected));
}

void require_floating(std::string_view operation, DType dtype) {
  if (!is_floating(dtype)) fail("{}: {} is not a floating-point type", operation, to_string(dtype));
}

Buffer read_indices(std::string_view operation, const ConstView& view) {
  if (is_floating(view.dtype)) {
    fail("{}: indices must be integers, not {}", operation, to_string(view.dtype));
  }
  Buffer indices(view.size() * size_of(DType::i64));
  copy(view, {indices.data(), DType::i64, view.shape, row_major_strides(view.shape)});
  return indices;
}

}  // namespace shardmesh::kernels
