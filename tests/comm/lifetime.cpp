#include <optional>
#include <string_view>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/mesh.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/error.hpp"

namespace sm = shardmesh;

namespace {

// Destroyed after main returns.
std::optional<sm::Mesh> mesh;
std::vector<float> values(1 << 20, 1);
sm::Request unfinished;

int outlive_mpi() {
  MPI_Init(nullptr, nullptr);
  mesh.emplace(MPI_COMM_WORLD, sm::MeshShape{{"x", 2}});
  sm::all_reduce(mesh->group(), std::span(values));
  if (mesh->rank() == 0) unfinished = sm::start_broadcast(mesh->group(), std::span(values), 1);
  MPI_Finalize();
  try {
    sm::barrier(mesh->group());
  } catch (const sm::Error&) {
    return values.back() == 2 ? 0 : 1;
  }
  return 1;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  if (std::string_view(argv[1]) == "outlive") return outlive_mpi();
  return sm::run_program("lifetime", [](const sm::Group& world) {
    if (world.rank() == 1) throw sm::Error("alone");
    sm::barrier(world);
  });
}
