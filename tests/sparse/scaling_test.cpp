#include "shardmesh/sparse/gradient_reducer.hpp"
#include "sparse/ranks.hpp"

using namespace testing;

namespace {

sm::Index bytes_sent(const sm::GradientMethod& method) {
  Floats values = heavy_gradient(100'000, world().rank());
  sm::GradientReducer reducer(world(), method);
  reducer.sum(std::span(values));
  REQUIRE(same_on_all_ranks(values));
  return reducer.stats().bytes_sent;
}

}  // namespace

TEST_CASE("many ranks never send more than a dense sum would") {
  const sm::Index dense = bytes_sent(sm::Dense{});
  REQUIRE(dense < 2 * 4 * 100'000);
  for (const double density : {0.01, 0.25, 0.9, 1.0}) {
    CAPTURE(density);
    REQUIRE(bytes_sent(sm::Unbiased{density}) <= dense);
    REQUIRE(bytes_sent(sm::TopK{density}) <= dense);
  }
  REQUIRE(bytes_sent(sm::Unbiased{.density = 0.01, .resparsify = true}) < dense / 50);
}
