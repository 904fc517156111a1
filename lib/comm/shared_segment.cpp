#include "comm/shared_segment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "comm/mpi_call.hpp"
#include "shardmesh/core/shape.hpp"

namespace shardmesh::detail {

SharedSegment::SharedSegment(MPI_Comm node, Index part_bytes)
    : part_bytes_(round_up(part_bytes, sysconf(_SC_PAGESIZE))) {
  int rank = 0, ranks = 1;
  MPI_Comm_rank(node, &rank);
  MPI_Comm_size(node, &ranks);
  bytes_ = part_bytes_ * ranks;

  std::random_device entropy;
  std::uint64_t key = std::uint64_t{entropy()} << 32 | entropy();
  check_mpi(MPI_Bcast(&key, 1, MPI_UINT64_T, 0, node));
  const std::string name = fmt::format("/shardmesh-{:016x}", key);
  const int descriptor = shm_open(name.c_str(), O_RDWR | O_CREAT, 0600);
  const int code = MPI_Barrier(node);
  shm_unlink(name.c_str());
  check_mpi(code);

  // Reserving the pages now turns a full /dev/shm into an error here, not a SIGBUS later. Each rank
  // reserves its own part, which puts it in that rank's NUMA domain.
  if (descriptor >= 0 && posix_fallocate(descriptor, rank * part_bytes_, part_bytes_) == 0) {
    void* base = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (base != MAP_FAILED) base_ = static_cast<std::byte*>(base);
  }
  if (descriptor >= 0) close(descriptor);

  int all_mapped = empty() ? 0 : 1;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &all_mapped, 1, MPI_INT, MPI_MIN, node));
  if (all_mapped == 0) unmap();
}

void SharedSegment::unmap() {
  if (base_ != nullptr) munmap(base_, bytes_);
  base_ = nullptr;
}

}  // namespace shardmesh::detail
