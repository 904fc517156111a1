#include <numeric>

#include "shardmesh/sparse/bucketed_reducer.hpp"
#include "sparse/ranks.hpp"

using namespace testing;
using sm::Index;

namespace {

const std::vector<Index> lengths{10, 0, 300, 70'000, 999, 999, 999, 999, 999, 1, 20'000};
const sm::BucketOptions summing{.average = false, .bucket_bytes = 16'000};

std::vector<Floats> model_gradients(int step) {
  std::vector<Floats> gradients;
  gradients.reserve(lengths.size());
  for (const Index length : lengths) {
    gradients.push_back(
        whole_gradient(length, 1000 * step + 100 * world().rank() + gradients.size()));
  }
  return gradients;
}

Floats joined(const std::vector<Floats>& gradients) {
  Floats all;
  for (const Floats& gradient : gradients) all.insert(all.end(), gradient.begin(), gradient.end());
  return all;
}

/// Each rank adds its gradients in an order of its own.
Floats reduce_step(sm::BucketedReducer& reducer, int step) {
  std::vector<Floats> gradients = model_gradients(step);
  for (Index turn = 0; turn < std::ssize(lengths); ++turn) {
    const Index index = turn * (world().rank() + 1) % std::ssize(lengths);
    reducer.add(index, std::span(gradients[index]));
    reducer.poll();
  }
  reducer.wait();
  return joined(gradients);
}

}  // namespace

TEST_CASE("buckets give each gradient its sum, step after step") {
  sm::BucketedReducer reducer(world(), sm::Dense{}, lengths, summing);
  REQUIRE(reducer.bucket_count() == 5);
  for (int step = 0; step < 2; ++step) {
    const Floats sums = reduce_step(reducer, step);
    REQUIRE(difference(sums, mpi_sum(joined(model_gradients(step)))) == 0);
    REQUIRE(reducer.stats().values == std::ssize(sums));
  }
}

TEST_CASE("polling alone finishes a step") {
  std::vector<Floats> gradients = model_gradients(0);
  sm::BucketedReducer reducer(world(), sm::Dense{}, lengths, summing);
  for (Index i = 0; i < std::ssize(lengths); ++i) reducer.add(i, std::span(gradients[i]));
  while (!reducer.poll()) sched_yield();
  const Floats sums = joined(gradients);
  reducer.wait();
  REQUIRE(difference(sums, mpi_sum(joined(model_gradients(0)))) == 0);
}

TEST_CASE("buckets with error feedback lose nothing, and resume with the same bits") {
  sm::BucketedReducer unbroken(world(), sm::TopK{0.05}, lengths, summing);
  Floats accounted = reduce_step(unbroken, 0);
  const sm::ReducerState saved = unbroken.state();
  const Floats held_back = mpi_sum(saved.residual);
  for (std::size_t i = 0; i < accounted.size(); ++i) accounted[i] += held_back[i];
  REQUIRE(difference(accounted, mpi_sum(joined(model_gradients(0)))) == 0);

  sm::BucketedReducer resumed(world(), sm::TopK{0.05}, lengths, summing);
  resumed.restore(saved);
  REQUIRE(same_bits(reduce_step(resumed, 1), reduce_step(unbroken, 1)));
}

TEST_CASE("a strided gradient of another type, beside one that a rank never adds") {
  sm::BucketedReducer reducer(world(), sm::Dense{}, {6, 2});
  std::vector<double> grid(12, world().rank());
  Floats rare(2, static_cast<float>(world().size()));
  reducer.add(0, sm::row_major(grid.data(), 3, 2, 4));
  if (world().rank() == 0) reducer.add(1, std::span(rare));
  reducer.wait();
  REQUIRE(std::abs(grid[9] - (world().size() - 1) / 2.0) < 1e-6);
  REQUIRE(grid[10] == world().rank());
  if (world().rank() == 0) REQUIRE(std::abs(rare[1] - 1) < 1e-6);
}

TEST_CASE("buckets refuse what does not fit their plan") {
  sm::BucketedReducer reducer(world(), sm::Dense{}, {2, 3});
  Floats values(2);
  REQUIRE_ERROR(reducer.add(2, std::span(values)), "there is no gradient 2");
  REQUIRE_ERROR(reducer.add(1, std::span(values)), "expected 3 floating-point values");
  reducer.add(0, std::span(values));
  REQUIRE_ERROR(reducer.add(0, std::span(values)), "added twice");
  reducer.wait();
  if (world().size() == 1) return;
  const Index first = world().rank() == 0 ? 2 : 3;
  REQUIRE_ERROR(sm::BucketedReducer(world(), sm::Dense{}, {first, 5 - first}), "lengths differs");
}
