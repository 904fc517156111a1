#include "gemm/product_check.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <vector>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/random.hpp"

namespace bench {
namespace {

namespace sm = shardmesh;
using sm::Index;

/// For each row of a matrix: its product with a vector, and a measure of its size.
struct RowSums {
  std::vector<double> product, size;
};

/// `size` adds up `measure(element, column)`.
template <class Measure>
RowSums apply(const sm::Tensor& matrix, bool transposed, const std::vector<double>& vector,
              const Measure& measure) {
  const Index rows = matrix.shape()[transposed ? 1 : 0];
  RowSums sums{std::vector<double>(rows), std::vector<double>(rows)};
  const sm::ConstMatrix tile = matrix.tile().matrix();
  const sm::Dims origin = matrix.box().origin;
  sm::with_element_type(tile.dtype, [&]<class T>(T) {
    for (Index i = 0; i < tile.rows; ++i) {
      for (Index j = 0; j < tile.cols; ++j) {
        const auto value = static_cast<double>(*tile.at<T>(i, j));
        const Index row = transposed ? origin[1] + j : origin[0] + i;
        const Index col = transposed ? origin[0] + i : origin[1] + j;
        sums.product[row] += value * vector[col];
        sums.size[row] += measure(value, col);
      }
    }
  });
  sm::all_reduce(matrix.mesh().group(), std::span(sums.product));
  sm::all_reduce(matrix.mesh().group(), std::span(sums.size));
  return sums;
}

double unit_roundoff(sm::DType dtype) {
  return dtype == sm::DType::f64 ? 0x1p-53 : dtype == sm::DType::f32 ? 0x1p-24 : 0x1p-8;
}

}  // namespace

void check_product(const sm::Tensor& a, const sm::Tensor& b, const sm::Tensor& c,
                   const sm::GemmOptions& options) {
  const Index n = c.shape()[1], k = a.shape()[options.transpose_a ? 0 : 1];
  std::vector<double> signs(n);
  for (Index j = 0; j < n; ++j) signs[j] = (sm::RandomKey(3).bits(j) & 1) != 0 ? 1 : -1;
  const auto square = [](double value, Index) { return value * value; };
  const RowSums found = apply(c, false, signs, square);
  RowSums right = apply(b, options.transpose_b, signs, square);
  for (double& size : right.size) size = std::sqrt(size);
  const RowSums expected =
      apply(a, options.transpose_a, right.product,
            [&](double value, Index col) { return std::abs(value) * right.size[col]; });

  const double summing = unit_roundoff(accumulator_of(c.dtype())) * std::sqrt(k + 1.0) +
                         unit_roundoff(sm::DType::f64) * std::sqrt(n + 1.0);
  const bool doubles = c.dtype() == sm::DType::f64;
  const double largest = doubles ? 1e150 : std::numeric_limits<float>::max();
  const double underflow = (doubles ? 1e-150 : std::numeric_limits<float>::min()) * (k + 1.0) * n;
  for (Index row = 0; row < c.shape()[0]; ++row) {
    // Where the user's own factors hold NaN or overflow, there is no number to expect.
    if (!(expected.size[row] < largest)) continue;
    const double allowed = 4 * unit_roundoff(c.dtype()) * std::sqrt(found.size[row]) +
                           4 * summing * expected.size[row] + underflow;
    if (std::isfinite(allowed) && std::abs(found.product[row] - expected.product[row]) <= allowed)
      continue;
    throw sm::Error(
        fmt::format("the result is wrong: row {} of C sums to {} under random signs, not {}", row,
                    found.product[row], expected.product[row]));
  }
}

}  // namespace bench
