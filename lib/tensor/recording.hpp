#pragma once

#include <cstdint>

#include "shardmesh/tensor/tensor.hpp"

// Whether operations record their history.
namespace shardmesh::autograd {

enum class Mode : std::uint8_t {
  off,
  outline,  ///< Records what depends on what, but keeps no derivative, and so no tensor.
  full
};

/// This thread's mode.
inline Mode& mode() {
  thread_local Mode current = Mode::full;
  return current;
}

/// The result of an operation that leaves the values of `tensor` as they are.
inline Tensor unchanged(const Tensor& tensor) {
  return mode() == Mode::off ? tensor.with_history({}) : tensor;
}

}  // namespace shardmesh::autograd
