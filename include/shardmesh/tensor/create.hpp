#pragma once

#include <cstdint>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/tensor/tensor.hpp"

// New tensors. None of these calls communicates, each rank makes only its own tile, and the values
// do not depend on the mesh or the layout.
namespace shardmesh {

/// Uninitialised.
inline Tensor empty(const Mesh& mesh, const Shape& shape, Layout layout, DType dtype = DType::f32) {
  return {mesh, Distribution(mesh.shape(), shape, std::move(layout)), dtype};
}

Tensor full(const Mesh& mesh, const Shape& shape, Layout layout, double value,
            DType dtype = DType::f32);

inline Tensor zeros(const Mesh& mesh, const Shape& shape, Layout layout, DType dtype = DType::f32) {
  return full(mesh, shape, std::move(layout), 0, dtype);
}

/// Each element is `value_at` its position in the row-major order of the whole tensor. `value_at`
/// is called from several threads.
Tensor generate(const Mesh& mesh, const Shape& shape, Layout layout,
                FunctionRef<double(Index)> value_at, DType dtype = DType::f32);

struct RandomOptions {
  std::uint64_t seed = 0;
  double scale = 1;
  DType dtype = DType::f32;
};

/// Normal, with mean 0 and standard deviation `scale`.
Tensor randn(const Mesh& mesh, const Shape& shape, Layout layout,
             const RandomOptions& options = {});

/// Uniform between -`scale` and `scale`.
Tensor uniform(const Mesh& mesh, const Shape& shape, Layout layout,
               const RandomOptions& options = {});

}  // namespace shardmesh
