#include "shardmesh/comm/collectives.hpp"

#include <cmath>
#include <numeric>

#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/counters.hpp"
#include "support/catch.hpp"
#include "support/random_array.hpp"
#include "support/worlds.hpp"

using sm::Index;
using Values = std::vector<Index>;

namespace {

/// What rank `rank` holds at positions `begin` onwards.
Values pattern(int rank, Index count, Index begin = 0) {
  Values values(count);
  for (Index i = 0; i < count; ++i) values[i] = (Index{1} << 54) + (begin + i) * 31 + rank * rank;
  return values;
}

Values summed(int ranks, Index count, Index begin = 0) {
  Values total(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const Values part = pattern(rank, count, begin);
    std::transform(part.begin(), part.end(), total.begin(), total.begin(), std::plus<>());
  }
  return total;
}

void check_collectives(const sm::Group& group, testing::Dice& dice, Index most) {
  const int me = group.rank(), size = group.size();
  sm::Counts counts;
  for (int rank = 0; rank < size; ++rank)
    counts.push_back(dice.between(0, 3) ? dice.between(0, most) : 0);
  const Index total = std::reduce(counts.begin(), counts.end());
  const Index before = std::reduce(counts.begin(), counts.begin() + me);
  const int root = static_cast<int>(dice.between(0, size - 1));
  const int distance = static_cast<int>(dice.between(-2 * size, 2 * size));
  const int source = (me - distance + 2 * size) % size;

  // Rank r sends (r + 2p) % 5 / 4 of counts[p] to rank p.
  const auto share = [&](int from, int to) { return counts[to] * ((from + 2 * to) % 5) / 4; };
  Values outgoing, expected_incoming, expected_gathered;
  sm::Counts send_counts, receive_counts;
  const auto append = [](Values& to, const Values& more) {
    to.insert(to.end(), more.begin(), more.end());
  };
  for (int rank = 0; rank < size; ++rank) {
    append(expected_gathered, pattern(rank, counts[rank]));
    append(outgoing, pattern(me, send_counts.emplace_back(share(me, rank)), rank));
    append(expected_incoming, pattern(rank, receive_counts.emplace_back(share(rank, me)), me));
  }

  const Values mine = pattern(me, counts[me]), whole = pattern(me, total);
  Values gathered(total), scattered(counts[me]), reduced = whole, largest = whole, spread = whole;
  Values incoming(expected_incoming.size()), shifted(counts[source]);
  // All at once, and finished in another order on each rank.
  std::vector<sm::Request> requests;
  requests.push_back(sm::start_all_gather(group, std::span(mine), std::span(gathered), counts));
  requests.push_back(
      sm::start_reduce_scatter(group, std::span(whole), std::span(scattered), counts));
  requests.push_back(sm::start_all_reduce(group, std::span(reduced)));
  requests.push_back(sm::start_all_reduce(group, std::span(largest), sm::Combine::max));
  requests.push_back(sm::start_broadcast(group, std::span(spread), root));
  requests.push_back(sm::start_all_to_all(group, std::span(outgoing), std::span(incoming),
                                          send_counts, receive_counts));
  requests.push_back(sm::start_shift(group, std::span(mine), std::span(shifted), distance));
  testing::Dice(me).shuffle(requests);
  for (sm::Request& request : requests) request.wait();

  REQUIRE((gathered == expected_gathered));
  REQUIRE((scattered == summed(size, counts[me], before)));
  REQUIRE((reduced == summed(size, total)));
  REQUIRE((largest == pattern(size - 1, total)));
  REQUIRE((spread == pattern(root, total)));
  REQUIRE((incoming == expected_incoming));
  REQUIRE((shifted == pattern(source, counts[source])));

  Values in_place = whole;
  const std::span own = std::span(in_place).subspan(before, counts[me]);
  sm::reduce_scatter(group, std::span(in_place), own, counts);
  sm::all_gather(group, own, std::span(in_place), counts);
  REQUIRE((in_place == reduced));
}

}  // namespace

TEST_CASE("collectives with uneven and empty parts, all in flight together") {
  for (int seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    testing::Dice dice(seed);
    check_collectives(testing::world(), dice, dice.one_of({0, 3, 500, 5000}));
    check_collectives(testing::cramped_world(), dice, dice.one_of({3, 2000}));
  }
  testing::Dice dice(99);
  check_collectives(testing::world(), dice, 300'000);
}

TEST_CASE("counts past the largest message are split") {
  testing::Dice dice(5);
  check_collectives(testing::cramped_world(7), dice, 100);
}

TEST_CASE("every rank ends an all-reduce with the same bits, run after run") {
  const sm::Group world = testing::world();
  for (const int count : {5, 100'003}) {
    std::vector<float> first;
    for (int run = 0; run < 3; ++run) {
      std::vector<float> values(count);
      for (int i = 0; i < count; ++i) values[i] = std::sin(float(i + 7 * world.rank())) * float(i);
      sm::all_reduce(world, std::span(values));
      if (run == 0) MPI_Bcast((first = values).data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD);
      REQUIRE((values == first));
    }
  }
}

TEST_CASE("a bf16 reduce-scatter rounds once") {
  const sm::Group world = testing::world();
  const std::vector all(world.size(), sm::BFloat16(world.rank() == 0 ? 256 : 1));
  sm::BFloat16 mine[1];
  sm::reduce_scatter(world, std::span(all), std::span(mine));
  REQUIRE(float(mine[0]) == float(sm::BFloat16(255.0F + world.size())));
}

TEST_CASE("counters report the bytes that cross") {
  const sm::Group world = testing::world();
  std::vector<float> mine(1000), all(1000 * world.size());
  const sm::Counters before = sm::comm_counters();
  sm::all_gather(world, std::span(mine), std::span(all));
  const sm::Counters used = sm::comm_counters() - before;
  int elsewhere = 0;
  for (int rank = 0; rank < world.size(); ++rank)
    elsewhere += world.node_of(rank) != world.node_of(world.rank());
  REQUIRE(used.bytes_sent == 4000 * (world.size() - 1));
  REQUIRE(used.bytes_received == used.bytes_sent);
  REQUIRE(used.network_bytes_sent == 4000 * elsewhere);
  REQUIRE(used.messages_sent >= world.size() - 1);
}

TEST_CASE("bad counts are refused on every rank, and later calls work") {
  const sm::Group world = testing::world();
  std::vector<float> mine(1), all(world.size());
  const sm::Counts twos(world.size(), 2);
  REQUIRE_ERROR(sm::all_gather(world, std::span(mine), std::span(all), twos), "all_gather: ");
  REQUIRE_ERROR(sm::broadcast(world, std::span(mine), world.size()), "no rank");
  sm::barrier(world);
}

TEST_CASE("one rank's failure is raised on all") {
  const sm::Group world = testing::world();
  const auto fail_last = [&] {
    if (world.rank() == world.size() - 1) throw std::runtime_error("the disk is full");
  };
  REQUIRE_ERROR(sm::agree(world, fail_last), "the disk is full");
  sm::agree(world, [] {});
  sm::require_same(world, "the length", -3);
  if (world.size() > 1) {
    REQUIRE_ERROR(sm::require_same(world, "the length", world.rank() == 1 ? 9 : 4),
                  "the length differs between ranks: 4 on one, 9 on another");
  }
}

TEST_CASE("checked calls name the ranks that differ") {
  const sm::Group world(MPI_COMM_WORLD, {.check_calls = true});
  std::vector<float> values(8, 1);
  const auto bytes_over = [&](const sm::Group& group) {
    const sm::Counters before = sm::comm_counters();
    sm::broadcast(group, std::span(values), 0);
    return (sm::comm_counters() - before).bytes_sent;
  };
  REQUIRE(bytes_over(world) == bytes_over(testing::world()));
  sm::all_reduce(world, std::span(values));
  REQUIRE(values[0] == float(world.size()));
  if (world.size() == 1) return;
  REQUIRE_ERROR(world.rank() == 1 ? sm::barrier(world) : sm::broadcast(world, std::span(values), 0),
                "rank 0 calls broadcast(32, 0), but rank 1 calls barrier()");
}

TEST_CASE("checked calls raise on all ranks when lengths do not match") {
  const sm::Group world(MPI_COMM_WORLD, {.check_calls = true});
  if (world.size() == 1) return;
  std::vector<float> from(world.size(), 1), to(world.size());
  const std::span all(from), none = all.first(0);
  const bool last = world.rank() == world.size() - 1;
  // Each rank takes itself for the only one with values.
  sm::Counts only_own(world.size());
  only_own[world.rank()] = world.size();
  REQUIRE_ERROR(sm::all_gather(world, all, std::span(to), only_own), "which expects 0");
  REQUIRE_ERROR(sm::reduce_scatter(world, all, std::span(to), only_own), "sends 0 elements");
  REQUIRE_ERROR(sm::all_to_all(world, last ? none : all, std::span(to)), "sends 0 elements");
  REQUIRE_ERROR(sm::shift(world, last ? none : all, std::span(to), 1), "sends 0 elements");
  REQUIRE_ERROR(sm::all_gather(world, all.first(last ? 2 : 1), std::span(to)), "passed 2 elements");
  REQUIRE_ERROR(sm::all_reduce(world, sm::row_major(from.data(), 2, 1, last ? 0 : 1)),
                "not contiguous");
  sm::all_to_all(world, all, std::span(to));
  REQUIRE(to == from);
}
