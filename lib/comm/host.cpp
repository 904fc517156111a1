#include "comm/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "comm/mpi_call.hpp"

namespace shardmesh::detail {
namespace {

/// The job's ranks on this machine, by the launcher's word; the communicator may hold only some.
int launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const char* value = std::getenv(name)) return std::atoi(value);
  }
  return 1;
}

/// The container's CPU quota in cores, or 0 if it has none.
double core_quota() {
  double quota = 0, period = 1;
  return std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period ? quota / period : 0;
}

}  // namespace

double core_share(MPI_Comm machine) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int> users(CPU_SETSIZE);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) users[cpu] = CPU_ISSET(cpu, &mask) ? 1 : 0;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine));
  double share = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) share += 1.0 / users[cpu];
  }

  int ranks = 1;
  MPI_Comm_size(machine, &ranks);
  auto cores = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  if (const double quota = core_quota(); quota > 0) cores = std::min(cores, quota);
  // A little slack, so that thirds of a core add up to a whole one.
  return std::min(share, cores / std::max(ranks, launched_ranks())) + 1e-6;
}

double memory_bytes() {
  const double physical = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  double limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(physical, limit) : physical;
}

bool has_rdma_device() {
  for (const char* devices : {"/sys/class/infiniband", "/sys/class/cxi"}) {
    std::error_code error;
    if (!std::filesystem::is_empty(devices, error) && !error) return true;
  }
  return false;
}

}  // namespace shardmesh::detail
