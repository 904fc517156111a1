#include "shardmesh/core/random.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/eigen.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

using sm::Index;

TEST_CASE("sizes and offsets past 32 bits are exact") {
  const sm::MeshShape mesh{{"x", 2}, {"y", 3}};
  const sm::Distribution huge(mesh, {46341, 46341}, {"x", "y"});
  REQUIRE(element_count(huge.shape()) == 2'147'488'281);
  REQUIRE(huge.box(5) == sm::Box{{23171, 30894}, {23170, 15447}});
  REQUIRE(huge.largest_tile() == Index{23171} * 15447);
  const sm::Distribution flat(mesh, {2'147'488'281 * Index{3}}, {{"y", "x"}});
  REQUIRE(flat.range(0, 5) == sm::Range{5'368'720'703, 6'442'464'843});
}

TEST_CASE("granules and the caller's boundaries are honoured") {
  const sm::MeshShape mesh{{"x", 4}};
  const sm::Distribution heads(mesh, {384}, {sm::Split("x").in_granules(64)});
  const sm::Distribution own(mesh, {14}, {sm::Split("x").at({0, 2, 5, 9, 14})});
  for (int rank = 0; rank < 4; ++rank) {
    REQUIRE(heads.range(0, rank).size() == (rank < 2 ? 128 : 64));
    REQUIRE(own.range(0, rank).size() == rank + 2);
  }
  REQUIRE(own.largest_tile() == 5);
  REQUIRE(to_string(own) == "[14] as (x at 0:2:5:9:14)");
}

TEST_CASE("the tiles of any layout cover each element once for each replica") {
  const sm::MeshShape mesh{{"x", 2}, {"y", 3}, {"z", 2}};
  for (int seed = 0; seed < 200; ++seed) {
    testing::Dice dice(seed);
    const sm::Shape shape{dice.between(0, 9), dice.between(1, 14)};
    const sm::Distribution distribution(mesh, shape, testing::random_layout(dice, mesh, shape));
    std::vector<int> holders(element_count(shape));
    for (int rank = 0; rank < mesh.size(); ++rank) {
      const sm::Box box = distribution.box(rank);
      REQUIRE(element_count(box.shape) <= distribution.largest_tile());
      for (Index i = box[0].begin; i < box[0].end; ++i) {
        for (Index j = box[1].begin; j < box[1].end; ++j) ++holders[i * shape[1] + j];
      }
    }
    REQUIRE(holders == std::vector(holders.size(), mesh.extent(distribution.replica_axes())));
  }
}

TEST_CASE("bad layouts name their fault") {
  const sm::MeshShape mesh{{"x", 2}, {"y", 3}};
  REQUIRE_ERROR(sm::Distribution(mesh, {4, 4}, {"x", "x"}), "axis 'x' is repeated");
  REQUIRE_ERROR(sm::Distribution(mesh, {4, 4}, {"x", "z"}), "no axis 'z'");
  REQUIRE_ERROR(sm::Distribution(mesh, {4, 4}, {"x"}), "1 splits for 2 dimensions");
  REQUIRE_ERROR(sm::Distribution(mesh, {4}, {sm::Split("x").at({0, 5, 4})}), "3 boundaries");
  REQUIRE_ERROR(sm::Distribution(mesh, {4}, {sm::Split("x").in_granules(0)}), "granule");
}

TEST_CASE("random tensors have the same bits in every layout") {
  const sm::Shape shape{7, 5, 3};
  std::vector<double> expected(element_count(shape));
  for (Index i = 0; i < std::ssize(expected); ++i)
    expected[i] = float(2 * sm::RandomKey(1).normal(i));
  testing::Dice dice(1);
  for (const sm::Mesh& mesh : testing::meshes_2d()) {
    for (int trial = 0; trial < 20; ++trial) {
      const sm::Layout layout = testing::random_layout(dice, mesh.shape(), shape);
      REQUIRE(testing::tile_error(sm::randn(mesh, shape, layout, {.seed = 1, .scale = 2}),
                                  expected) == 0);
    }
  }
}

TEST_CASE("Eigen blocks and pointers are wrapped without a copy") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Box box = sm::local_box(mesh, {5, 4}, {"x", "y"});
  Eigen::MatrixXf column_major = Eigen::MatrixXf::Zero(9, 9);
  const sm::Tensor block =
      sm::wrap(mesh, {5, 4}, {"x", "y"}, column_major.block(2, 1, box.shape[0], box.shape[1]));
  sm::eigen_tile<float>(block).setConstant(1);
  REQUIRE(column_major.block(2, 1, box.shape[0], box.shape[1]).sum() ==
          float(element_count(box.shape)));
  REQUIRE(column_major.sum() == float(element_count(box.shape)));

  const std::vector<double> values{0, 1, 2, 3, 4, 5, 6, 7};
  const sm::Tensor constant = sm::wrap(mesh, {2, 3}, {}, values.data(), sm::Dims{4, 1});
  REQUIRE(sm::eigen_tile<const double>(constant)(1, 2) == 6);
  REQUIRE_ERROR(sm::eigen_tile<double>(constant), "const memory");
  REQUIRE_ERROR(sm::eigen_tile<const float>(constant), "not a matrix or vector of f32");
}

TEST_CASE("one rank's bad tile is refused on all") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const bool last = mesh.rank() == mesh.size() - 1;
  Eigen::MatrixXd tile(last ? 3 : 2, 2);
  REQUIRE_ERROR(sm::wrap(mesh, {2, 2}, {}, tile), "tile has shape [3, 2]");
  REQUIRE_ERROR(sm::wrap(mesh, {2, 2}, {}, last ? nullptr : tile.data()), "no address");
  REQUIRE_ERROR(sm::wrap(mesh, {2, 2}, {}, tile.data(), sm::Dims{last ? 1 : 2, 1}), "overlap");
  if (mesh.size() > 1) REQUIRE_ERROR(sm::wrap(mesh, {tile.rows(), 2}, {}, tile), "ranks differ");
}

TEST_CASE("a tensor that cannot fit in memory is refused on every rank") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  REQUIRE_ERROR(sm::zeros(mesh, {10'000'000, 10'000'000}, {"x", "y"}), "cannot fit in memory");
}
