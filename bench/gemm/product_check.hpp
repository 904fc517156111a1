#pragma once

#include "shardmesh/gemm/options.hpp"
#include "shardmesh/tensor/tensor.hpp"

namespace bench {

/// Checks C = op(A) op(B) by Freivalds' method: both sides are applied to a random vector, in f64
/// and with none of the code under test. Throws on every rank if any row differs by more than
/// rounding explains. The layouts must replicate nothing. Collective.
void check_product(const shardmesh::Tensor& a, const shardmesh::Tensor& b,
                   const shardmesh::Tensor& c, const shardmesh::GemmOptions& options);

}  // namespace bench
