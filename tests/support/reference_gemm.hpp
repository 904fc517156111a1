#pragma once

#include <span>
#include <vector>

#include "shardmesh/core/dtype.hpp"

namespace testing {

/// The product of row-major m x k and k x n matrices, by Eigen in f64.
std::vector<double> reference_product(std::span<const double> a, std::span<const double> b,
                                      shardmesh::Index m, shardmesh::Index n, shardmesh::Index k);

/// `value` as `dtype` would store it.
double rounded(double value, shardmesh::DType dtype);

}  // namespace testing
