#include "shardmesh/comm/program.hpp"

#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>

#include "comm/mpi_call.hpp"

namespace shardmesh {
namespace {

using namespace std::chrono_literals;

/// Whether the other ranks fail too, within a few seconds.
bool others_join(MPI_Comm failed) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(failed, &request);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  int complete = 0;
  while (complete == 0 && std::chrono::steady_clock::now() < deadline) {
    MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
    std::this_thread::sleep_for(200us);
  }
  return complete != 0;
}

void report(std::string_view name, std::string_view message, MPI_Comm failed) {
  int rank = 0;
  MPI_Comm_rank(failed, &rank);
  std::fflush(stdout);
  if (!others_join(failed)) {
    fmt::print(stderr, "{}: rank {}: {}\n", name, rank, message);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  if (rank == 0) fmt::print(stderr, "{}: {}\n", name, message);
}

}  // namespace

int run_program(std::string_view name, FunctionRef<void(const Group& world)> body) {
  int provided = 0;
  detail::check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  MPI_Comm failed = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &failed);
  int status = 1;
  try {
    body(Group(MPI_COMM_WORLD));
    status = 0;
  } catch (const std::bad_alloc&) {
    report(name, "out of memory", failed);
  } catch (const std::exception& error) {
    report(name, error.what(), failed);
  }
  MPI_Comm_free(&failed);
  MPI_Finalize();
  return status;
}

bool launched_as_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(name) != nullptr) return true;
  }
  return false;
}

}  // namespace shardmesh
