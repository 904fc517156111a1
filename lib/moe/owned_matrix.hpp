#pragma once

#include "shardmesh/core/buffer.hpp"

namespace shardmesh::moe::detail {

/// An uninitialised, dense, row-major matrix with memory of its own.
class OwnedMatrix : public Matrix {
 public:
  OwnedMatrix() = default;
  OwnedMatrix(DType type, Index height, Index width) : storage_(height * width * size_of(type)) {
    Matrix::operator=(storage_.matrix(type, height, width));
  }

 private:
  Buffer storage_;
};

}  // namespace shardmesh::moe::detail
