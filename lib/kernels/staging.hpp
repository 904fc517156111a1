#pragma once

#include <initializer_list>
#include <string_view>

#include "kernels/matrix_update.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"

// Vector code reads dense rows in the type of its lanes, or in bf16 beside f32. Blocks of any other
// matrix go through a buffer.
namespace shardmesh::kernels {

/// The type in which arithmetic on `dtype` is done.
constexpr DType lane_for(DType dtype) {
  return accumulator_of(dtype) == DType::f32 ? DType::f32 : DType::f64;
}

constexpr bool has_dense_rows(const ConstMatrix& matrix, DType lane) {
  return (matrix.col_stride == 1 || matrix.cols == 1) && accumulator_of(matrix.dtype) == lane;
}

/// A view of one dimension as a matrix of one row.
template <class Byte>
BasicMatrix<Byte> as_row(const BasicView<Byte>& view) {
  return {view.data, view.dtype, 1, view.shape[0], 0, view.strides[0]};
}

/// A matrix to read, or a copy of it with dense rows.
class StagedInput : public ConstMatrix {
 public:
  /// Takes `source` as it is.
  explicit StagedInput(const ConstMatrix& source) : ConstMatrix(source) {}
  StagedInput(const ConstMatrix& source, DType lane) : ConstMatrix(source) {
    if (has_dense_rows(source, lane)) return;
    buffer_ = Buffer(rows * cols * size_of(lane));
    update_matrix(source, buffer_.matrix(lane, rows, cols));
    ConstMatrix::operator=(buffer_.matrix(lane, rows, cols));
  }

 private:
  Buffer buffer_;
};

/// A matrix to write, or a stand-in with dense rows that is copied to it in the end.
class StagedOutput : public Matrix {
 public:
  /// A stand-in starts with the target's values only if `also_read`.
  StagedOutput(const Matrix& target, DType lane, bool also_read = false)
      : Matrix(target), target_(target) {
    if (has_dense_rows(target, lane)) return;
    buffer_ = Buffer(rows * cols * size_of(lane));
    Matrix::operator=(buffer_.matrix(lane, rows, cols));
    if (also_read) update_matrix(target, *this);
  }
  ~StagedOutput() {
    if (buffer_.data() != nullptr) update_matrix(*this, target_);
  }

 private:
  Matrix target_;
  Buffer buffer_;
};

/// The elements of one task: enough to hide its overhead, and few enough to stay in cache.
inline constexpr Index task_elements = Index{1} << 15;

/// Runs `task` over runs of whole rows of about `task_elements`.
inline void parallel_rows(const ConstMatrix& matrix, FunctionRef<void(Range)> task) {
  parallel_ranges(matrix.rows, ceil_div(task_elements, std::max<Index>(matrix.cols, 1)), task);
}

/// One element of any type.
inline double read_element(const std::byte* element, DType dtype) {
  return with_element_type(
      dtype, [&]<class T>(T) { return static_cast<double>(*reinterpret_cast<const T*>(element)); });
}

/// Throws unless the matrices have one shape and floating-point types.
void require_alike(std::string_view operation, std::initializer_list<ConstMatrix> matrices);

/// Throws unless `actual` is `expected`. `what` names the operand.
void require_shape(std::string_view operation, std::string_view what, const Shape& actual,
                   const Shape& expected);

void require_floating(std::string_view operation, DType dtype);

/// The integers of `view` in row-major order, as i64. Throws if they are not integers.
Buffer read_indices(std::string_view operation, const ConstView& view);

}  // namespace shardmesh::kernels
