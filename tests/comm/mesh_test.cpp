#include "shardmesh/comm/mesh.hpp"

#include <malloc.h>
#include <unistd.h>

#include <cstdlib>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/threads.hpp"
#include "support/catch.hpp"
#include "support/worlds.hpp"

using Ranks = std::vector<int>;

namespace {

Ranks gathered(const sm::Group& group, int value) {
  Ranks all(group.size());
  sm::all_gather(group, std::span(&value, 1), std::span(all));
  return all;
}

}  // namespace

TEST_CASE("groups run along one or several axes") {
  const int ranks = testing::world().size(), columns = ranks % 2 == 0 ? 2 : 1;
  const sm::Mesh mesh(MPI_COMM_WORLD, {{"x", ranks / columns}, {"one", 1}, {"y", columns}});
  const int x = mesh.coordinate("x"), y = mesh.coordinate("y");
  REQUIRE(mesh.rank() == x * columns + y);
  Ranks along_x, along_yx;
  for (int j = 0; j < columns; ++j) {
    for (int i = 0; i < mesh.size("x"); ++i) {
      along_yx.push_back(i * columns + j);
      if (j == y) along_x.push_back(i * columns + j);
    }
  }
  REQUIRE(gathered(mesh.group("x"), mesh.rank()) == along_x);
  REQUIRE(gathered(mesh.group({"y", "x"}), mesh.rank()) == along_yx);
  REQUIRE(gathered(mesh.group("one"), mesh.rank()) == Ranks{mesh.rank()});
  REQUIRE(mesh.submesh({"x", "one"}).group() == mesh.group("x"));
}

TEST_CASE("placement keeps an axis inside a node") {
  const sm::MeshShape shape{{"x", 2}, {"y", 3}};
  REQUIRE(sm::place_ranks(shape, Ranks{0, 0, 0, 0, 0, 0}) == Ranks{0, 1, 2, 3, 4, 5});
  REQUIRE(sm::place_ranks(shape, Ranks{5, 4, 3, 2, 1, 0}) == Ranks{0, 1, 2, 3, 4, 5});
  REQUIRE(sm::place_ranks(shape, Ranks{0, 1, 0, 1, 0, 1}) == Ranks{0, 2, 4, 1, 3, 5});
  REQUIRE(sm::place_ranks(shape, Ranks{0, 0, 2, 2, 4, 4}) == Ranks{0, 2, 4, 1, 3, 5});
  REQUIRE(sm::place_ranks(shape, Ranks{0, 0, 2, 2, 4, 4}, {.keep_order = true}) ==
          Ranks{0, 1, 2, 3, 4, 5});
  REQUIRE(sm::place_ranks({{"x", 2}, {"y", 2}}, Ranks{0, 0, 2, 2}, {.within_node = "x"}) ==
          Ranks{0, 2, 1, 3});
}

TEST_CASE("meshes that do not fit are refused") {
  const int ranks = testing::world().size();
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_WORLD, {{"x", ranks}, {"y", 2}}), "ranks, but there are");
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_WORLD, {{"x", ranks}, {"x", 1}}), "'x' is repeated");
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_WORLD, {{"x", -ranks}, {"y", -1}}), "size of 1 or more");
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_WORLD, {{"x", 1 << 16}, {"y", 1 << 16}}), "more ranks than MPI");
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_WORLD, {{"x", ranks}}).group("z"), "no axis 'z'");
  REQUIRE_ERROR(sm::Mesh(MPI_COMM_NULL, {{"x", 1}}), "MPI_COMM_NULL");
}

TEST_CASE("a mesh over a subset of the ranks outlives its communicator") {
  const sm::Group world = testing::world();
  for (int repeat = 0; repeat < 5; ++repeat) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world.rank() % 2, world.rank(), &half);
    Ranks members;
    for (int rank = world.rank() % 2; rank < world.size(); rank += 2) members.push_back(rank);
    const sm::Mesh mesh(half, {{"x", static_cast<int>(members.size())}});
    MPI_Comm_free(&half);
    REQUIRE(gathered(mesh.group(), world.rank()) == members);
  }
}

TEST_CASE("70,000 meshes take no more memory than one") {
  const int ranks = testing::world().size();
  const std::size_t before = mallinfo2().uordblks;
  for (int i = 0; i < 70'000; ++i) const sm::Mesh mesh(MPI_COMM_WORLD, {{"x", ranks}, {"y", 1}});
  REQUIRE(mallinfo2().uordblks < before + 200'000);
}

TEST_CASE("ranks that fill the cores take one thread each") {
  const sm::Group world = testing::world();
  const long cores = sysconf(_SC_NPROCESSORS_ONLN);
  if (world.size() > cores) REQUIRE(world.oversubscribed());
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    REQUIRE(sm::thread_count() <= std::max(1L, cores / world.size()));
  }
}
