#include "shardmesh/kernels/gemm.hpp"

#include <cblas.h>

#include <cmath>

#include "kernels/each_target.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/random_array.hpp"
#include "support/reference_gemm.hpp"

namespace kernels = sm::kernels;
using sm::DType;
using sm::Index;

namespace {

// Whole numbers make the product exact, up to the one rounding of a bf16 result.
void check_product(testing::Dice& dice, Index m, Index n, Index k) {
  const auto dtype = [&] {
    return dice.one_of({DType::f32, DType::f32, DType::bf16, DType::bf16});
  };
  const bool doubles = dice.between(0, 4) == 0;
  testing::RandomArray a(dice, doubles ? DType::f64 : dtype(), {m, k}), b(dice, dtype(), {k, n});
  testing::RandomArray c(dice, doubles ? DType::f64 : dtype(), {m, n});
  const auto left = dice.integers(m * k, -3, 3), right = dice.integers(k * n, -3, 3);
  const auto before = dice.integers(m * n, -3, 3);
  kernels::GemmOptions options{.alpha = dice.one_of({1.0, -2.0}),
                               .beta = dice.one_of({0.0, 1.0, 3.0})};
  if (dice.flip()) options.precision = dtype();
  const auto add_position = [](const sm::Matrix& tile, Index row, Index col) {
    auto values = testing::values_of(tile);
    for (Index i = 0; i < std::ssize(values); ++i) {
      values[i] += double((row + i / tile.cols + 2 * (col + i % tile.cols)) % 7);
    }
    testing::assign(tile, values);
  };
  if (dice.between(0, 3) == 0) options.epilogue = add_position;
  CAPTURE(m, n, k, a.view.dtype, b.view.dtype, c.view.dtype, options.beta, bool(options.epilogue));
  testing::assign(a.view, left);
  testing::assign(b.view, right);
  if (options.beta != 0) testing::assign(c.view, before);

  sm::reset_pool_peak();
  kernels::gemm(a.view.matrix(), b.view.matrix(), c.view.matrix(), options);
  if (!options.epilogue) {
    const DType precision = options.precision.value_or(std::min(a.view.dtype, b.view.dtype));
    REQUIRE(sm::pool_usage().peak <=
            kernels::gemm_scratch_bytes(m, n, k, precision, c.view.dtype, sm::thread_count()));
  }

  auto expected = testing::reference_product(left, right, m, n, k);
  if (options.epilogue) add_position(sm::row_major(expected.data(), m, n), 0, 0);
  for (Index i = 0; i < m * n; ++i) {
    expected[i] =
        testing::rounded(options.alpha * expected[i] + options.beta * before[i], c.view.dtype);
  }
  REQUIRE(testing::max_difference(testing::values_of(c.view), expected) == 0);
  REQUIRE(c.padding_intact());
}

void check_small_products(int count) {
  for (int seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    testing::Dice dice(seed);
    const auto size = [&] { return dice.between(0, dice.one_of({2, 20, 90})); };
    const Index m = size(), n = size(), k = size();
    check_product(dice, m, n, k);
  }
}

}  // namespace

TEST_CASE("small products of any types and strides", "[gemm]") {
  check_small_products(300);
  testing::for_each_vector_target([] { check_small_products(60); });
}

TEST_CASE("products of several tiles, panels and depths", "[gemm]") {
  sm::set_thread_count(GENERATE(1, 3));
  testing::Dice dice(sm::thread_count());
  for (int repeat = 0; repeat < 3; ++repeat) {
    check_product(dice, 401, 530, 300);
    check_product(dice, 1100, 70, 600);
    check_product(dice, 9, 1100, 600);
    check_product(dice, 50, 70, 9000);
    check_product(dice, 402, 300, 1024);
  }
  check_product(dice, 1030, 1040, 2040);
  sm::set_thread_count(0);
}

TEST_CASE("products of a few rows, which pack nothing", "[gemm]") {
  sm::set_thread_count(GENERATE(1, 3));
  testing::Dice dice(sm::thread_count());
  for (int repeat = 0; repeat < 12; ++repeat) check_product(dice, 1 + repeat % 3, 4200, 37);
  sm::set_thread_count(0);
}

TEST_CASE("shallow products, which go straight into a dense result", "[gemm]") {
  sm::set_thread_count(GENERATE(1, 3));
  for (int seed = 0; seed < 24; ++seed) {
    testing::Dice dice(seed);
    const Index m = 4 * dice.between(1, 110), n = 16 * dice.between(1, 33);
    const Index k = dice.one_of({1, 61, 64, 100});
    const double beta = seed % 2;
    CAPTURE(seed, m, n, k);
    const auto a = dice.integers(m * k, -3, 3), b = dice.integers(k * n, -3, 3);
    const std::vector<float> left(a.begin(), a.end()), right(b.begin(), b.end());
    std::vector<float> c(m * n, beta == 0 ? NAN : 5);
    const DType precision = dice.one_of({DType::f32, DType::bf16});
    sm::reset_pool_peak();
    kernels::gemm(sm::row_major(left.data(), m, k), sm::row_major(right.data(), k, n),
                  sm::row_major(c.data(), m, n), {.beta = beta, .precision = precision});
    REQUIRE(sm::pool_usage().peak <=
            kernels::gemm_scratch_bytes(m, n, k, precision, DType::f32, sm::thread_count()));
    auto expected = testing::reference_product(a, b, m, n, k);
    for (double& value : expected) value += 5 * beta;
    REQUIRE(testing::max_difference(testing::values_of(std::span(c)), expected) == 0);
  }
  sm::set_thread_count(0);
}

TEST_CASE("mismatched sizes and integer matrices are refused") {
  float values[6] = {};
  std::int32_t integers[4] = {};
  const sm::Matrix wide = sm::row_major(values, 2, 3), whole = sm::row_major(integers, 2, 2);
  REQUIRE_ERROR(kernels::gemm(wide, wide, wide), "cannot multiply 2 x 3 by 2 x 3");
  REQUIRE_ERROR(kernels::gemm(whole, whole, whole), "i32 is not a floating-point type");
}

TEST_CASE("the host's BLAS thread count is restored", "[gemm]") {
  const int host_threads = openblas_get_num_threads();
  openblas_set_num_threads(3);
  std::vector<double> a(100 * 100, 1), c(100 * 100);
  int during = 0;
  const auto look = [&](const sm::Matrix&, Index row, Index col) {
    if (row == 0 && col == 0) during = openblas_get_num_threads();
  };
  const sm::Matrix ones = sm::row_major(a.data(), 100, 100);
  kernels::gemm(ones, ones, sm::row_major(c.data(), 100, 100), {.epilogue = look});
  REQUIRE(c[0] == 100);
  REQUIRE((during == 1 || openblas_get_parallel() == OPENBLAS_OPENMP));
  REQUIRE(openblas_get_num_threads() == 3);
  openblas_set_num_threads(host_threads);
}

TEST_CASE("an OpenBLAS that is behind the CPU is named and avoided", "[.][old-openblas]") {
  const bool modern = (hwy::SupportedTargets() & HWY_AVX2) != 0;
  const kernels::GemmKernel kernel = kernels::gemm_kernel(DType::f32);
  CAPTURE(kernel.name, kernel.warning);
  REQUIRE((kernel.warning.find("Prescott kernels") != std::string::npos) == modern);
  REQUIRE(kernel.name.starts_with("oneDNN") ==
          (kernel.warning.find("oneDNN") != std::string::npos));
  check_small_products(100);
}
