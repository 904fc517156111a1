#include <atomic>
#include <limits>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/catch.hpp"
#include "support/compare.hpp"
#include "support/scratch_folder.hpp"

using sm::Index;

TEST_CASE("the tests' comparison accepts no NaN") {
  const std::vector<double> nan{1, std::numeric_limits<double>::quiet_NaN()}, plain{1, 2};
  REQUIRE(testing::max_difference(plain, std::vector{1.0, 2.5}) == 0.5);
  REQUIRE(std::isinf(testing::max_difference(nan, plain)));
  REQUIRE(std::isinf(testing::max_difference(plain, nan)));
  REQUIRE(std::isinf(testing::max_difference(nan, nan)));
}

TEST_CASE("bf16 rounds to nearest even and keeps NaN") {
  REQUIRE(float(sm::BFloat16(1 + 0x1p-8F)) == 1);
  REQUIRE(float(sm::BFloat16(1 + 0x3p-8F)) == 1 + 0x1p-6F);
  REQUIRE(float(sm::BFloat16(1 + 0x1.1p-8F)) == 1 + 0x1p-7F);
  for (const std::uint32_t nan : {0x7F800001U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    REQUIRE(std::isnan(float(sm::BFloat16(std::bit_cast<float>(nan)))));
  }
}

TEST_CASE("balanced parts tile the range in whole granules") {
  const sm::RandomKey random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const auto key = random.fork(trial);
    const sm::Range whole{3, 3 + Index(key.bits(0) % 50)};
    const Index parts = 1 + key.bits(1) % 9, granule = 1 + key.bits(2) % 5;
    Index next = whole.begin;
    for (Index part = 0; part < parts; ++part) {
      const sm::Range range = sm::balanced_part(whole, parts, part, granule);
      REQUIRE(range.begin == next);
      REQUIRE((range.size() % granule == 0 || range.end == whole.end));
      REQUIRE(range.size() <= sm::ceil_div(sm::ceil_div(whole.size(), granule), parts) * granule);
      next = range.end;
    }
    REQUIRE(next == whole.end);
  }
}

TEST_CASE("impossible shapes are refused") {
  REQUIRE_ERROR(sm::require_valid({3, -1}), "negative");
  REQUIRE_ERROR(sm::require_valid({Index{1} << 40, 0, Index{1} << 40}), "cannot fit");
  REQUIRE_ERROR((sm::Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), "at most 8");
  REQUIRE_ERROR(sm::parse_dtype("half"), "f64, f32, bf16");
}

TEST_CASE("the pool reuses buffers and stays bounded under changing sizes") {
  const auto step = [] {
    for (const Index bytes : {1, 257, 4096, 100'000, 5'000'000}) {
      const sm::Buffer buffer(bytes);
      REQUIRE(reinterpret_cast<std::uintptr_t>(buffer.data()) % 64 == 0);
      buffer.data()[bytes - 1] = std::byte{1};
    }
  };
  step();
  const Index allocated = sm::pool_usage().allocated;
  step();
  REQUIRE(sm::pool_usage().allocated == allocated);

  for (Index megabytes = 1; megabytes <= 200; ++megabytes) const sm::Buffer buffer(megabytes << 20);
  REQUIRE(sm::pool_usage().cached < Index{800} << 20);
  sm::trim_pool();
  REQUIRE(sm::pool_usage().cached == 0);
  REQUIRE(sm::pool_usage().live == 0);
}

TEST_CASE("normal numbers have the right moments, and forks are uncorrelated") {
  const sm::RandomKey a = sm::RandomKey(7).fork(0), b = sm::RandomKey(7).fork(1);
  const int count = 200'000;
  double sum = 0, squares = 0, products = 0;
  for (int i = 0; i < count; ++i) {
    sum += a.normal(i);
    squares += a.normal(i) * a.normal(i);
    products += a.normal(i) * b.normal(i);
  }
  REQUIRE(std::abs(sum / count) < 0.01);
  REQUIRE(std::abs(squares / count - 1) < 0.015);
  REQUIRE(std::abs(products / count) < 0.01);
}

TEST_CASE("parallel_for runs each task once and passes on an exception") {
  sm::set_thread_count(GENERATE(1, 3));
  std::vector<std::atomic<int>> visits(1000);
  sm::parallel_ranges(1000, 7, [&](sm::Range range) {
    for (Index i = range.begin; i < range.end; ++i) ++visits[i];
  });
  REQUIRE(std::count(visits.begin(), visits.end(), 1) == 1000);
  const auto throw_once = [](Index task) {
    if (task == 5) throw sm::Error("task five");
  };
  REQUIRE_ERROR(sm::parallel_for(10, throw_once), "task five");
  sm::set_thread_count(0);
}

TEST_CASE("a file is replaced whole or not at all") {
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "file";
  testing::write_file(path, "old");
  {
    const sm::FileReplacement abandoned(path);
    testing::write_file(abandoned.temporary(), "half");
  }
  REQUIRE(testing::contents_of(path) == "old");
  REQUIRE(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);

  std::filesystem::create_symlink(path, folder.path() / "link");
  sm::replace_file(folder.path() / "link", std::as_bytes(std::span("new", 3)));
  REQUIRE(testing::contents_of(path) == "new");
  REQUIRE_ERROR(sm::FileReplacement(""), "an empty name");
  REQUIRE_ERROR(sm::replace_file(folder.path(), {}), "not a regular file");
  REQUIRE_ERROR(sm::replace_file(folder.path() / "missing/file", {}), "No such file");
}
