// Multiplies matrices that live in the program's own Eigen tiles, on any number of ranks, and
// checks the result against Eigen.
#include <mpi.h>

#include <Eigen/Core>
#include <cmath>
#include <cstdio>
#include <shardmesh/shardmesh.hpp>

namespace sm = shardmesh;

namespace {

Eigen::MatrixXd tile_of(const Eigen::MatrixXd& whole, const sm::Mesh& mesh) {
  const sm::Box box = sm::local_box(mesh, {whole.rows(), whole.cols()}, {"x", "y"});
  return whole.block(box.origin[0], box.origin[1], box.shape[0], box.shape[1]);
}

Eigen::MatrixXd waves(Eigen::Index rows, Eigen::Index cols) {
  return Eigen::MatrixXd::NullaryExpr(
      rows, cols, [](Eigen::Index i, Eigen::Index j) { return std::sin(0.1 * i * j + i); });
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0, sides[2] = {0, 0};
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 2, sides);
  const sm::Mesh mesh(MPI_COMM_WORLD, {{"x", sides[0]}, {"y", sides[1]}});

  const Eigen::MatrixXd whole_a = waves(101, 67), whole_b = waves(67, 45);
  const Eigen::MatrixXd tile_a = tile_of(whole_a, mesh), tile_b = tile_of(whole_b, mesh);
  const sm::Tensor a = sm::wrap(mesh, {101, 67}, {"x", "y"}, tile_a);
  const sm::Tensor b = sm::wrap(mesh, {67, 45}, {"x", "y"}, tile_b);
  const sm::Tensor c = sm::matmul(a, b);

  double error = (sm::eigen_tile<double>(c) - tile_of(whole_a * whole_b, mesh)).squaredNorm();
  sm::all_reduce(mesh.group(), std::span(&error, 1));
  const bool correct = error < 1e-18;
  if (mesh.rank() == 0) {
    std::printf("%s on a %dx%d mesh\n", correct ? "correct" : "WRONG", sides[0], sides[1]);
  }
  MPI_Finalize();
  return correct ? 0 : 1;
}
