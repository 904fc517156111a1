#include "shardmesh/tensor/reshard.hpp"

#include <numeric>

#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/explain.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"

using sm::DType;
using sm::Index;

namespace {

sm::Tensor counting(const sm::Mesh& mesh, const sm::Shape& shape, const sm::Layout& layout) {
  return sm::generate(mesh, shape, layout, [](Index at) { return static_cast<double>(at); });
}

std::vector<double> count_to(Index size) {
  std::vector<double> values(size);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::vector<int> all_ranks() {
  std::vector<int> ranks(testing::world().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace

TEST_CASE("any layout, type and mesh goes to any other") {
  const std::vector<sm::Mesh> meshes = testing::meshes_2d();
  for (int seed = 0; seed < 300; ++seed) {
    testing::Dice dice(seed);
    const sm::Mesh& mesh = meshes[dice.between(0, std::ssize(meshes) - 1)];
    std::vector<int> ranks = all_ranks();
    dice.shuffle(ranks);
    const sm::Mesh other = seed % 3 > 0 ? mesh
                                        : sm::Mesh(testing::world().subgroup(ranks),
                                                   meshes[seed / 3 % meshes.size()].shape());
    sm::Shape shape;
    for (Index dims = dice.between(0, 3); dims > 0; --dims) shape.push_back(dice.between(0, 7));
    if (seed % 100 == 1) shape = {2, 700, 230};
    const std::vector<double> values = dice.integers(element_count(shape), -20, 20);
    const auto type = [&] { return dice.one_of({DType::f64, DType::f32, DType::bf16}); };
    const sm::Layout first = testing::random_layout_with_sums(dice, mesh.shape(), shape);
    const sm::Tensor from = testing::spread(mesh, shape, first, values, type());
    const sm::Layout layout = testing::random_layout_with_sums(dice, other.shape(), shape);
    const sm::Tensor moved = sm::reshard(from, other, layout);
    CAPTURE(seed, to_string(from), to_string(moved));
    if (layout.pending.empty()) REQUIRE(testing::tile_error(moved, values) == 0);
    REQUIRE(sm::to_vector(moved) == values);

    const testing::RandomArray strided(dice, type(), moved.box().shape);
    const sm::Tensor to(other, moved.distribution(), strided.view);
    sm::assign(to, from);
    REQUIRE(sm::to_vector(to) == values);
  }
}

TEST_CASE("a rank receives only what it lacks, and takes no memory but its new tile") {
  for (const sm::Mesh& mesh : testing::meshes_2d()) {
    const sm::Tensor from = counting(mesh, {48, 48, 48}, {"y", {}, "x"});
    const sm::Counters before = sm::comm_counters();
    sm::reset_pool_peak();
    const Index live = sm::pool_usage().live;
    const sm::Tensor to = sm::reshard(from, {{}, {"x", "y"}, {}});
    const Index kept = 4 * element_count(intersect(from.box(), to.box()).shape);
    REQUIRE((sm::comm_counters() - before).bytes_received == to.tile().bytes() - kept);
    // Messages are staged on their way out and in.
    REQUIRE(sm::pool_usage().peak - live <= 3 * to.tile().bytes());
    REQUIRE(testing::tile_error(to, count_to(48 * 48 * 48)) == 0);
  }
}

TEST_CASE("annotations insert the collective that GShard names") {
  const sm::Mesh mesh(testing::world(), {{"x", testing::world().size()}, {"one", 1}});
  const Index crosses = mesh.size() > 1;
  const sm::Tensor rows = counting(mesh, {12, 12}, {"x", {}});
  const sm::Tensor terms = sm::reshard(rows, sm::Layout({{}, {}}, {"x"}));
  const sm::Counters before = sm::comm_counters();
  const sm::Explain explain;
  REQUIRE(sm::split(rows, 1, "one").tile().data == rows.tile().data);
  sm::split(sm::replicate(rows, {"x"}), -1, "x");
  REQUIRE(explain.count("all-gather") == crosses);
  REQUIRE(sm::split(rows, 1, "x").layout() == sm::Layout{{}, "x"});
  REQUIRE(explain.count("all-to-all") == crosses);
  sm::split(terms, 0, "x");
  REQUIRE(explain.count("reduce-scatter") == crosses);
  REQUIRE(explain.bytes() == (sm::comm_counters() - before).bytes_sent);
  sm::replicate(terms);
  REQUIRE(explain.count("all-reduce") == crosses);
  REQUIRE(explain.count() == 4 * crosses);
  REQUIRE(to_string(explain).starts_with("reshard: f32 [12, 12] as (x, -) -> f32 [12, 12] as"));
}

TEST_CASE("shard follows any assignment of ranks") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Tensor whole = counting(mesh, {5, 13}, {});
  std::vector<int> owners = all_ranks();
  REQUIRE(sm::shard(whole, {1, mesh.size()}, owners).mesh() == mesh);
  for (int seed = 0; seed < 6; ++seed) {
    testing::Dice(seed).shuffle(owners);
    const sm::Tensor tiles = sm::shard(whole, {1, mesh.size()}, owners);
    const Index place = std::find(owners.begin(), owners.end(), mesh.rank()) - owners.begin();
    REQUIRE(tiles.box()[1] == sm::balanced_part({0, 13}, mesh.size(), place));
    REQUIRE(testing::tile_error(tiles, count_to(65)) == 0);
  }
}

TEST_CASE("assign copes with tensors that share memory") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Tensor whole = sm::zeros(mesh, {7, 7}, {});
  const sm::Distribution rows(mesh.shape(), {7, 7}, {"x", {}});
  const sm::Tensor own = whole.view(mesh, rows, whole.tile().block(rows.box(mesh.rank())));
  sm::assign(own, counting(mesh, {7, 7}, {{}, "x"}));
  sm::assign(whole, own);
  REQUIRE(testing::tile_error(whole, count_to(49)) == 0);
  sm::assign(whole, whole.view(mesh, whole.distribution(), whole.tile().matrix().transposed()));
  REQUIRE(sm::to_vector(whole)[1] == 7);
  REQUIRE(sm::to_vector(whole)[7] == 1);
}

TEST_CASE("a layout is drawn with its ranges and holders") {
  const sm::MeshShape mesh{{"x", 2}, {"y", 2}, {"z", 2}};
  REQUIRE(sm::draw({mesh, {5, 100}, {"x", "z"}}) ==
          "       0:50    50:100\n"
          "    +--------+--------+\n"
          "0:3 |  0,2   |  1,3   |\n"
          "    +--------+--------+\n"
          "3:5 |  4,6   |  5,7   |\n"
          "    +--------+--------+\n");
  REQUIRE(sm::draw({mesh, {}, sm::Layout({}, {"x"})}).find("0,1,2,3 + 4,5,6,7") !=
          std::string::npos);
}

TEST_CASE("bad annotations are named on every rank") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Tensor a = sm::zeros(mesh, {4, 3}, {"x", "y"});
  REQUIRE_ERROR(sm::split(a, 0, "w"), "reshard of f32 [4, 3] as (x, y)");
  REQUIRE_ERROR(sm::reshard(a, {"x", "x"}), "repeated");
  REQUIRE_ERROR(sm::replicate(a, {"w"}), "'w'");
  REQUIRE_ERROR(sm::split(a, 2, "x"), "has no dimension 2");
  REQUIRE_ERROR(sm::shard(a, {7, 1}, all_ranks()), "one tile for each");
  REQUIRE_ERROR(sm::shard(a, {mesh.size(), 1}, {9}), "ranks once");
  REQUIRE_ERROR(sm::assign(a, sm::zeros(mesh, {3, 4}, {})), "shapes differ");
  REQUIRE_ERROR(sm::item(a), "one element");
  REQUIRE_ERROR(sm::reshard(a, sm::Mesh(MPI_COMM_SELF, {{"x", 1}}), {}), "same ranks");
}
