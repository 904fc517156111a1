#include "shardmesh/comm/exchange.hpp"

#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <list>
#include <thread>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/catch.hpp"
#include "support/random_array.hpp"
#include "support/worlds.hpp"

using sm::DType;
using sm::Index;

TEST_CASE("random transfers between strided views, over several exchanges, with delays") {
  for (int seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const sm::Group group = seed % 2 ? testing::cramped_world() : testing::world();
    testing::Dice shared(seed), own(1000 * seed + group.rank());
    std::vector<sm::Exchange> exchanges;
    exchanges.reserve(3);
    for (int i = 0; i < 3; ++i) exchanges.emplace_back(group, "test");
    std::list<testing::RandomArray> sent, received;
    std::vector<std::vector<double>> expected;
    const auto dtype = [&] { return own.one_of({DType::f32, DType::bf16, DType::f64}); };
    for (int i = 0; i < 40; ++i) {
      sm::Exchange& exchange = exchanges[shared.between(0, 2)];
      const auto from = static_cast<int>(shared.between(0, group.size() - 1));
      const auto to = static_cast<int>(shared.between(0, group.size() - 1));
      const Index rows = shared.between(0, 40), cols = shared.between(0, 60);
      const DType wire = shared.one_of({DType::f32, DType::bf16});
      auto values = shared.integers(rows * cols, -50, 50);
      if (group.rank() == from) {
        testing::assign(sent.emplace_back(own, dtype(), sm::Shape{rows, cols}).view, values);
        exchange.send(to, sent.back().view, {.wire = wire});
      }
      if (group.rank() == to) {
        const sm::View view = received.emplace_back(own, dtype(), sm::Shape{cols, 1, rows}).view;
        testing::assign(view, std::vector<double>(values.size(), 3));
        exchange.receive(from, view, {.combine = sm::Combine::sum, .wire = wire});
        for (double& value : values) value += 3;
        expected.push_back(values);
      }
      if (own.between(0, 15) == 0) std::this_thread::sleep_for(std::chrono::microseconds(300));
      if (own.flip()) sm::make_progress();
    }
    own.shuffle(exchanges);
    for (const sm::Exchange& exchange : exchanges) exchange.all().wait();
    for (auto values = expected.begin(); testing::RandomArray & array : received) {
      REQUIRE(testing::max_difference(testing::values_of(array.view), *values++) == 0);
      REQUIRE(array.padding_intact());
    }
  }
}

TEST_CASE("an exchange whose receiver is late does not hold up another") {
  const sm::Group world = testing::world();
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const std::vector<std::int32_t> sent(5'000'000, world.rank());
  std::vector<std::int32_t> received(sent.size(), -1);
  sm::Exchange late(world, "late");
  late.send(next, std::span(sent));
  sm::make_progress();
  for (int round = 0; round < 3; ++round) sm::barrier(world);
  late.receive(previous, std::span(received));
  late.all().wait();
  REQUIRE(std::count(received.begin(), received.end(), previous) == std::ssize(sent));
}

TEST_CASE("staging stays a few megabytes, however much is sent") {
  const sm::Group world = testing::world();
  std::vector<float> values(8'000'000, 1);
  sm::reset_pool_peak();
  sm::all_reduce(world, std::span(values));
  REQUIRE(values.back() == float(world.size()));
  REQUIRE(sm::pool_usage().peak < 6 << 20);
}

TEST_CASE("abandoned requests neither block nor disturb later calls") {
  const sm::Group world = testing::world();
  {
    std::vector<float> values(1'000'000, 5);
    sm::Request request = sm::start_all_reduce(world, std::span(values));
  }
  std::vector<float> values(100'000, 1);
  sm::all_reduce(world, std::span(values));
  REQUIRE(std::count(values.begin(), values.end(), float(world.size())) == std::ssize(values));
}

TEST_CASE("ends that disagree on a length raise an error at the receiver") {
  const sm::Group world = testing::world();
  const int last = world.size() - 1;
  for (const int expected : {3, 5}) {
    std::vector<float> sent(4), received(expected);
    sm::Exchange exchange(world, "test");
    if (world.rank() == 0) exchange.send(last, std::span(sent));
    if (world.rank() == last) {
      exchange.receive(0, std::span(received));
      REQUIRE_ERROR(exchange.all().wait(), "rank 0 sent another length");
    } else {
      exchange.all().wait();
    }
  }
}

TEST_CASE("a node short of shared memory falls back to messages, and leaves no file") {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{4096, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  const int last = testing::world().size() - 1;
  if (testing::world().rank() == last) setrlimit(RLIMIT_FSIZE, &tight);
  const sm::Group group(MPI_COMM_WORLD, {.staging_bytes = 1 << 20});
  setrlimit(RLIMIT_FSIZE, &usual);

  if (group.node_of(group.rank()) == group.node_of(last)) REQUIRE(!group.shares_memory_with(last));
  std::vector<float> values(100'000, 1);
  sm::all_reduce(group, std::span(values));
  REQUIRE(values.back() == float(group.size()));

  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/dev/shm/shardmesh") != std::string::npos) REQUIRE(line.ends_with("(deleted)"));
  }
}
