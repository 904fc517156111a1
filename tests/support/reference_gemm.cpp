#include "support/reference_gemm.hpp"

#include <Eigen/Core>

namespace testing {

std::vector<double> reference_product(std::span<const double> a, std::span<const double> b,
                                      shardmesh::Index m, shardmesh::Index n, shardmesh::Index k) {
  using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  std::vector<double> product(m * n);
  Eigen::Map<Dense>(product.data(), m, n).noalias() =
      Eigen::Map<const Dense>(a.data(), m, k) * Eigen::Map<const Dense>(b.data(), k, n);
  return product;
}

double rounded(double value, shardmesh::DType dtype) {
  return shardmesh::with_element_type(
      dtype, [&]<class T>(T) { return static_cast<double>(static_cast<T>(value)); });
}

}  // namespace testing
