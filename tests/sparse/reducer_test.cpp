#include <cfloat>
#include <numeric>

#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"
#include "sparse/ranks.hpp"

using namespace testing;
using sm::Index;
using sm::SparseRoute;

namespace {

constexpr SparseRoute routes[] = {SparseRoute::automatic, SparseRoute::all_gather,
                                  SparseRoute::owners};

/// What this rank's reducer sends, found by a reducer over this rank alone.
Floats compressed_alone(const sm::GradientMethod& method, Floats gradient) {
  const int self[] = {world().rank()};
  sm::GradientReducer(world().subgroup(self), method).sum(std::span(gradient));
  return gradient;
}

Floats part_of(const Floats& values, sm::Range range) {
  return {values.begin() + range.begin, values.begin() + range.end};
}

/// Whole numbers so small that bf16 also holds the sums that nodes send each other.
Floats bf16_gradient(Index length) {
  const sm::Group group = world();
  int sharing = 0;
  for (int rank = 0; rank < group.size(); ++rank) sharing += group.node_of(rank) == 0 ? 1 : 0;
  Floats values = whole_gradient(length, group.rank());
  for (float& value : values) value = std::trunc(value / (sharing < group.size() ? sharing : 1));
  return values;
}

/// Sends every `stride`-th value; a stride of 0 repeats an offset.
struct Strided : sm::Compressor {
  explicit Strided(Index every) : stride(every) {}
  sm::Selection select(sm::CompressorInput& input, sm::RandomKey) const override {
    const std::span<const float> gradient = input.values();
    return {[=, this](sm::Range block, sm::Picks picks) {
      Index count = 0;
      for (Index i = block.begin; i < block.end; ++i) {
        if (stride > 0 && i % stride != 0) continue;
        picks.offsets[count] = stride > 0 ? i - block.begin : 0;
        picks.values[count++] = gradient[i];
      }
      return count;
    }};
  }
  Index stride;
};

}  // namespace

TEST_CASE("dense is exact, and bf16 rounds its sum once") {
  const Index length = GENERATE(0, 1, 5, 1000, 70'001, 400'003);
  const sm::Group group = length == 1000 || length == 70'001 ? cramped_world(7000) : world();
  CAPTURE(length);
  const Floats own = whole_gradient(length, group.rank()), total = mpi_sum(own);
  Floats values = own, expected = total;
  sm::GradientReducer(group).sum(std::span(values), 0.25);
  for (float& value : expected) value /= 4;
  REQUIRE(difference(values, expected) == 0);

  Floats small = bf16_gradient(length);
  expected = mpi_sum(small);
  for (float& value : expected) value = sm::BFloat16(value);
  std::vector<sm::BFloat16> narrow(small.begin(), small.end());
  sm::GradientReducer(group, sm::Bf16{}).sum(std::span(small));
  REQUIRE(difference(small, expected) == 0);
  sm::all_reduce(group, std::span(narrow));
  REQUIRE(difference({narrow.begin(), narrow.end()}, expected) == 0);
}

TEST_CASE("a mean of large half-precision values does not overflow") {
  Floats values(100, 30000);
  sm::GradientReducer(world(), sm::Bf16{}).average(std::span(values));
  REQUIRE(difference(values, Floats(100, sm::BFloat16(30000))) <= (world().size() > 1 ? 0 : 48));
}

TEST_CASE("top-k sums the k largest and feeds the rest back, on every route") {
  const sm::RandomKey random(GENERATE(1, 2, 3, 4, 5, 6));
  const auto length = static_cast<Index>(std::pow(1e5, random.uniform(0)));
  const double density = std::pow(0.002, random.uniform(1));
  const sm::Group group = length < 3000 ? cramped_world() : world();
  for (const SparseRoute route : routes) {
    CAPTURE(length, density, route);
    sm::GradientReducer reducer(group, sm::TopK{density}, length, {.route = route});
    Floats residual(length);
    for (int step = 0; step < 2; ++step) {
      Floats values = whole_gradient(length, 100 * step + group.rank());
      for (Index i = 0; i < length; ++i) residual[i] += values[i];
      const Floats sent = take_largest(residual, std::ceil(density * length));
      reducer.sum(std::span(values));
      REQUIRE(difference(values, mpi_sum(sent)) == 0);
      REQUIRE(difference(reducer.state().residual, residual) == 0);
      REQUIRE(reducer.stats().values_sent == count_nonzero(sent));
    }
  }
}

TEST_CASE("a long gradient travels in waves") {
  const Index length = 2'200'000;
  Floats values(length), expected(length);
  for (Index i = 0; i < length; i += 1000) {
    values[i] = static_cast<float>(i % 7000 + world().rank());
    expected[i] = static_cast<float>(world().size() * (i % 7000 + (world().size() - 1) / 2.0));
  }
  sm::GradientReducer(world(), sm::TopK{0.01}, {.route = SparseRoute::all_gather})
      .sum(std::span(values));
  REQUIRE(same_bits(values, expected));
}

TEST_CASE("sampled gradients sum alike on every route, with the same bits on all ranks") {
  const Index length = GENERATE(3, 777, 70'000);
  const Floats own = heavy_gradient(length, world().rank());
  for (const sm::GradientMethod& method : all_methods(0.05)) {
    Floats first;
    for (const SparseRoute route : routes) {
      CAPTURE(length, method.index(), route);
      Floats values = own;
      sm::GradientReducer reducer(world(), method, {.route = route});
      const sm::Counters start = sm::comm_counters();
      reducer.average(std::span(values));
      REQUIRE(reducer.stats().bytes_sent <= (sm::comm_counters() - start).bytes_sent);
      REQUIRE(same_on_all_ranks(values));
      if (first.empty()) first = values;
      REQUIRE(difference(values, first) < 1e-4);
    }
  }
}

TEST_CASE("the number of threads changes no bit") {
  for (const sm::GradientMethod& method : all_methods(0.02)) {
    std::vector<Floats> results(2, heavy_gradient(150'000, world().rank()));
    for (int run = 0; run < 2; ++run) {
      sm::set_thread_count(1 + 2 * run);
      sm::GradientReducer(world(), method).average(std::span(results[run]));
    }
    sm::set_thread_count(0);
    REQUIRE(same_bits(results[0], results[1]));
  }
}

TEST_CASE("a reducer runs one reduction at a time, which may outlive it") {
  Floats values(100, 1);
  sm::Request request;
  {
    sm::GradientReducer reducer(world(), sm::TopK{0.5}, 100);
    request = reducer.start_sum(std::span(values));
    if (!request.await_ready())
      REQUIRE_ERROR(reducer.start_sum(std::span(values)), "has not finished");
  }
  request.wait();
  REQUIRE((values[49] == world().size() && values[50] == 0));
}

TEST_CASE("samples are independent between ranks, steps and seeds") {
  constexpr Index length = 100'000;
  const double ranks = world().size();
  for (const sm::GradientMethod& method :
       {sm::GradientMethod(sm::Unbiased{0.5}), {sm::Uniform{0.5}}}) {
    // Each rank sends 0 or 2, so each error has a variance of 1 for each rank.
    const auto errors = [&](sm::GradientReducer& reducer) {
      Floats values(length, 1);
      reducer.sum(std::span(values));
      for (float& value : values) value -= static_cast<float>(ranks);
      return values;
    };
    const auto correlation = [&](const Floats& a, const Floats& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / length / ranks;
    };
    sm::GradientReducer reducer(world(), method), reseeded(world(), method, {.seed = 1});
    const Floats first = errors(reducer);
    REQUIRE(std::abs(correlation(first, first) - 1) < 0.02);
    REQUIRE(std::abs(correlation(first, errors(reducer))) < 0.015);
    REQUIRE(std::abs(correlation(first, errors(reseeded))) < 0.015);
    REQUIRE(std::abs(reducer.stats().density() - 0.5) < 0.01);
    REQUIRE(std::abs(reducer.stats().variance_ratio() - 2) < 0.04);
  }
}

TEST_CASE("an average that is sparsified again is still unbiased") {
  Floats values(200'000, 1);
  sm::GradientReducer(world(), sm::Unbiased{.density = 0.1, .resparsify = true})
      .average(std::span(values));
  REQUIRE(count_nonzero(values) < 21'000);
  REQUIRE(std::abs(std::accumulate(values.begin(), values.end(), 0.0) / 200'000 - 1) < 0.04);
}

TEST_CASE("reduce-scatter leaves each rank its part") {
  const sm::Group group = world();
  sm::Counts counts;
  sm::Range own;
  Index length = 0;
  for (int rank = 0; rank < group.size(); length += counts[rank++]) {
    counts.push_back(rank == 1 ? 0 : 40'000 / (rank + 1) + 3);
    if (rank == group.rank()) own = {length, length + counts.back()};
  }
  for (const sm::GradientMethod& method :
       {sm::GradientMethod(sm::Dense{}), {sm::Bf16{}}, {sm::TopK{0.1}}}) {
    Floats values = bf16_gradient(length);
    Floats expected = mpi_sum(compressed_alone(method, values));
    for (float& value : expected) value *= 2;
    Floats unsent = values;
    take_largest(unsent, (length + 9) / 10);
    sm::GradientReducer reducer(group, method);
    reducer.reduce_scatter(std::span(values), counts, 2);
    if (sm::make_compressor(method)) REQUIRE(difference(reducer.state().residual, unsent) == 0);
    REQUIRE(difference(part_of(values, own), part_of(expected, own)) == 0);
  }
}

TEST_CASE("other floating types are compressed in f32") {
  const Floats own = whole_gradient(500, world().rank());
  std::vector<double> wide(own.begin(), own.end());
  sm::GradientReducer(world(), sm::TopK{0.1}).sum(std::span(wide));
  REQUIRE(difference({wide.begin(), wide.end()}, mpi_sum(compressed_alone(sm::TopK{0.1}, own))) ==
          0);
}

TEST_CASE("a NaN or an infinity shows on every rank and leaves the residual alone") {
  const float bad = GENERATE(NAN, INFINITY, -INFINITY);
  for (const sm::GradientMethod& method : all_methods(0.01)) {
    CAPTURE(bad, method.index());
    sm::GradientReducer reducer(world(), method);
    Floats values = heavy_gradient(5000, world().rank());
    reducer.average(std::span(values));
    const Floats residual = reducer.state().residual;
    values.assign(values.size(), 1);
    if (world().rank() == world().size() - 1) values[4321] = bad;
    reducer.average(std::span(values));
    REQUIRE(difference(part_of(values, {0, 4321}), Floats(4321, 1)) < 1e-5);
    REQUIRE((std::isnan(bad) ? std::isnan(values[4321]) : values[4321] == bad));
    REQUIRE(same_bits(reducer.state().residual, residual));
  }
}

TEST_CASE("empty, zero, one-hot, equal, denormal and huge gradients") {
  Floats one_hot(1000);
  one_hot[999] = 3;
  const Floats inputs[] = {{},
                           Floats(1000),
                           one_hot,
                           Floats(1000, -2),
                           Floats(1000, 0x1p-133F),
                           Floats(1000, FLT_MAX / 256)};
  for (const sm::GradientMethod& method : all_methods(0.25)) {
    for (const Floats& input : inputs) {
      CAPTURE(method.index(), &input - inputs);
      Floats values = input;
      sm::GradientReducer(world(), method).average(std::span(values));
      REQUIRE(same_on_all_ranks(values));
      double total = 0, expected = 0;
      for (std::size_t i = 0; i < input.size(); ++i) {
        REQUIRE((std::isfinite(values[i]) && (input[i] != 0 || values[i] == 0)));
        total += values[i];
        expected += input[i];
      }
      if (std::holds_alternative<sm::TopK>(method) && count_nonzero(input) > 250) expected /= 4;
      const bool is_sampled = std::holds_alternative<sm::Uniform>(method) ||
                              std::holds_alternative<sm::Unbiased>(method);
      const bool by_chance = count_nonzero(input) == 1 && is_sampled;
      if (!by_chance) REQUIRE(std::abs(total - expected) <= 0.3 * std::abs(expected));
    }
  }
}

TEST_CASE("a restored reducer goes on with the bits of an unbroken one") {
  for (const sm::GradientMethod& method : all_methods(0.01)) {
    const auto run = [](sm::GradientReducer& reducer, int first_step) {
      Floats values;
      for (int step = first_step; step < first_step + 3; ++step) {
        values = heavy_gradient(3000, 100 * step + world().rank());
        reducer.average(std::span(values));
      }
      return values;
    };
    sm::GradientReducer unbroken(world(), method), resumed(world(), method);
    run(unbroken, 0);
    resumed.restore(unbroken.state());
    REQUIRE(same_bits(run(resumed, 3), run(unbroken, 3)));
  }
}

TEST_CASE("residuals keep their total on another number of ranks") {
  const int saved_ranks = GENERATE(1, 5);
  const auto load = [](int rank) { return sm::ReducerState{3, whole_gradient(50, rank)}; };
  sm::GradientReducer reducer(world(), sm::TopK{0.1}, 50);
  reducer.restore(sm::inherit_state(world().rank(), world().size(), saved_ranks, load));
  Floats total(50);
  for (int rank = 0; rank < saved_ranks; ++rank) {
    for (int i = 0; i < 50; ++i) total[i] += load(rank).residual[i];
  }
  REQUIRE(reducer.state().steps == 3);
  REQUIRE(difference(mpi_sum(reducer.state().residual), total) == 0);
  REQUIRE_ERROR(reducer.restore({0, Floats(49)}), "has 49 values, but the gradient has 50");
  REQUIRE_ERROR(reducer.restore({0, Floats(50, NAN)}), "not finite");
}

TEST_CASE("a compressor of the user's own") {
  Floats values = whole_gradient(40'000, world().rank()), expected = mpi_sum(values);
  for (Index i = 0; i < 40'000; ++i) expected[i] *= i % 7 == 0 ? 1 : 0;
  sm::GradientReducer(world(), std::make_shared<Strided>(7)).sum(std::span(values));
  REQUIRE(difference(values, expected) == 0);

  sm::GradientReducer faulty(world(), std::make_shared<Strided>(world().rank() == 0 ? 0 : 7));
  REQUIRE_ERROR(faulty.sum(std::span(values)),
                "failed on rank 0: the compressor's offsets must ascend");
}

TEST_CASE("bad arguments raise on every rank") {
  const sm::Group group = world();
  const bool last = group.rank() == group.size() - 1;
  for (const double density : {0.0, -0.1, 1.5, double{NAN}}) {
    REQUIRE_ERROR(sm::GradientReducer(group, sm::TopK{last ? density : 0.1}), "the density is");
  }
  REQUIRE_ERROR(sm::GradientReducer(group, sm::Unbiased{.variance_budget = -1}), "variance budget");
  REQUIRE_ERROR(sm::parse_gradient_method("top-k"), "expected one of dense, bf16");
  Floats values(last ? 11 : 10);
  sm::GradientReducer fixed(group, sm::Dense{}, 5);
  REQUIRE_ERROR(fixed.sum(std::span(values)), "expected 5 floating-point values");
  if (group.size() == 1) return;
  REQUIRE_ERROR(sm::GradientReducer(group, sm::Dense{}, std::ssize(values)), "length differs");
  REQUIRE_ERROR(sm::GradientReducer(group).sum(std::span(values)), "length differs");
  REQUIRE_ERROR(sm::GradientReducer(group, sm::parse_gradient_method(last ? "bf16" : "dense")),
                "method");
}

TEST_CASE("checked calls raise one rank's later mistakes on all") {
  const sm::Group group(MPI_COMM_WORLD, {.check_calls = true});
  if (group.size() == 1) return;
  const bool last = group.rank() == group.size() - 1;
  Floats values(6, 1);
  const std::span all(values);
  sm::GradientReducer reducer(group, sm::Dense{}, 6);
  sm::Counts only_own(group.size());
  only_own[group.rank()] = 6;
  REQUIRE_ERROR(reducer.sum(all.first(last ? 5 : 6)), "the gradient has 5 values");
  REQUIRE_ERROR(reducer.sum(all, last ? 2 : 1), "different calls");
  REQUIRE_ERROR(reducer.reduce_scatter(all, only_own), "which expects 6");
  reducer.sum(all);
  REQUIRE(values == Floats(6, group.size()));
}

TEST_CASE("a node's values cross the network as one sum") {
  const sm::Group group = world();
  if (group.size() != 4 || group.node_of(0) != group.node_of(1) ||
      group.node_of(0) == group.node_of(2))
    return;
  // All ranks have the same support, so the sum of a node is no longer than one rank's values.
  for (const sm::GradientMethod& method : {sm::GradientMethod(sm::Dense{}), {sm::TopK{0.1}}}) {
    Floats values = heavy_gradient(100'000, 1);
    sm::GradientReducer reducer(group, method, std::ssize(values), {.route = SparseRoute::owners});
    const sm::Counters start = sm::comm_counters();
    reducer.sum(std::span(values));
    const double one_rank = reducer.stats().values_sent * (method.index() == 0 ? 4 : 5.2);
    REQUIRE((sm::comm_counters() - start).network_bytes_sent < 0.55 * one_rank);
  }
}
