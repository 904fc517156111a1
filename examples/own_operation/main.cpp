// An operation from outside the library: the squared distances from points to centres. It is a
// rule, a kernel on one rank's tiles and a derivative, and then works in any layout on any mesh.
//
//   mpirun -np 4 example-own-operation

#include <cstdio>
#include <iostream>
#include <shardmesh/shardmesh.hpp>

namespace sm = shardmesh;

namespace {

sm::Tensor squared_distances(const sm::Tensor& points, const sm::Tensor& centres) {
  // The result lacks d, so where d is split, the ranks' results are the terms of a pending sum.
  sm::Call call({.name = "squared_distances", .signature = "pd,cd->pc"}, {points, centres});
  const sm::Tensor p = call.input(0), c = call.input(1), result = call.result(sm::DType::f32);

  auto distances = sm::eigen_tile<float>(result);
  const auto x = sm::eigen_tile<const float>(p), y = sm::eigen_tile<const float>(c);
  for (Eigen::Index centre = 0; centre < y.rows(); ++centre) {
    distances.col(centre) = (x.rowwise() - y.row(centre)).rowwise().squaredNorm();
  }

  // Each rank gives its own share of a gradient; the library knows which shares to add up.
  return call.finish(result, [p, c](sm::Backward& backward) {
    const auto g = sm::eigen_tile<const float>(backward.gradient());
    const auto from = sm::eigen_tile<const float>(p), to = sm::eigen_tile<const float>(c);
    if (backward.wants(0)) {
      sm::eigen_tile<float>(backward.fresh(0)) =
          2 * (g.rowwise().sum().asDiagonal() * from - g.lazyProduct(to));
    }
    if (backward.wants(1)) {
      sm::eigen_tile<float>(backward.fresh(1)) =
          2 * (g.colwise().sum().asDiagonal() * to - g.transpose().lazyProduct(from));
    }
  });
}

/// k-means by gradient descent, on points around three corners, with noise of variance 0.01.
void find_clusters(const sm::Group& world) {
  const int columns = world.size() % 2 == 0 ? 2 : 1;
  const sm::Mesh mesh(world, {{"x", world.size() / columns}, {"y", columns}});
  constexpr sm::Index count = 3000, width = 10;
  const auto corner = [](sm::Index at) { return at / width % 3 == at % width ? 4.0 : 0.0; };
  const sm::Tensor points = sm::generate(mesh, {count, width}, {"x", "y"}, corner) +
                            sm::randn(mesh, {count, width}, {"x", "y"}, {.seed = 1, .scale = 0.1});
  const sm::Tensor centres = sm::parameter(sm::generate(mesh, {3, width}, {{}, "y"}, corner) / 8);

  for (int step = 0; step <= 30; ++step) {
    std::optional<sm::Explain> explain;
    if (step == 0) explain.emplace();
    const sm::Tensor loss = sm::mean(sm::min(squared_distances(points, centres), {1}));
    loss.backward();
    if (explain && world.rank() == 0) std::cout << points << *explain << std::flush;
    explain.reset();

    const sm::NoGradient no_gradient;
    sm::assign(centres, centres - 0.3 * *sm::gradient(centres));
    sm::clear_gradient(centres);
    if (step % 10 != 0) continue;
    const double value = sm::item(loss);
    if (world.rank() == 0) std::printf("step %2d  loss %.2f\n", step, value);
  }
}

}  // namespace

int main() {
  return sm::run_program("example-own-operation",
                         [](const sm::Group& world) { find_clusters(world); });
}
