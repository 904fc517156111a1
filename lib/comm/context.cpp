#include "comm/context.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "comm/engine.hpp"
#include "comm/host.hpp"
#include "comm/mpi_call.hpp"
#include "core/fail.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/gemm.hpp"

namespace shardmesh::detail {
namespace {

// A larger ring would only fall out of the cache.
constexpr Index largest_ring = Index{512} << 10, smallest_ring = 512;

using KeptContexts = std::vector<std::pair<CommOptions, std::shared_ptr<Context>>>;

int context_key() {
  static const int key = [] {
    const auto drop = [](MPI_Comm, int, void* kept, void*) {
      delete static_cast<KeptContexts*>(kept);
      return int{MPI_SUCCESS};
    };
    int created = MPI_KEYVAL_INVALID;
    check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, drop, &created, nullptr));
    return created;
  }();
  return key;
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

CommOptions with_environment(CommOptions options) {
  const std::string_view transport = environment("SHARDMESH_TRANSPORT");
  if (!transport.empty() && transport != "auto" && transport != "mpi") {
    fail("SHARDMESH_TRANSPORT is '{}': expected auto or mpi", transport);
  }
  if (transport == "mpi") options.shared_memory = false;

  const std::string_view check = environment("SHARDMESH_CHECK");
  if (!check.empty() && check != "0" && check != "1") {
    fail("SHARDMESH_CHECK is '{}': expected 0 or 1", check);
  }
  if (check == "1") options.check_calls = true;

  if (const auto text = environment("SHARDMESH_NODE_SIZE");
      !text.empty() && options.node_size == 0) {
    if (std::from_chars(text.begin(), text.end(), options.node_size).ptr != text.end()) {
      fail("SHARDMESH_NODE_SIZE is '{}': expected a number of ranks", text);
    }
  }
  if (options.node_size < 0) fail("the node size is {}: expected 0 or more", options.node_size);
  if (options.profile &&
      (options.profile->chunk_bytes < 1 || options.profile->chunk_bytes > 1 << 30)) {
    fail("the profile's chunk_bytes is {}: expected 1 to 2^30", options.profile->chunk_bytes);
  }
  return options;
}

/// Rank 0's options, or its complaint about them. A launcher need not pass the environment on to
/// other machines, and the two ends of a link must not disagree.
CommOptions agreed_options(MPI_Comm comm, const CommOptions& given) {
  struct {
    CommOptions options;
    char complaint[200] = {};
  } verdict;
  try {
    verdict.options = with_environment(given);
  } catch (const Error& error) {
    std::strncpy(verdict.complaint, error.what(), sizeof verdict.complaint - 1);
  }
  static_assert(std::is_trivially_copyable_v<CommOptions>);
  check_mpi(MPI_Bcast(&verdict, sizeof verdict, MPI_BYTE, 0, comm));
  if (verdict.complaint[0] != 0) throw Error(verdict.complaint);
  return verdict.options;
}

/// Keeps this thread's other requests moving until all ranks have arrived.
void meet(MPI_Comm comm) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(comm, &request));
  engine().wait_until([&] {
    int complete = 0;
    check_mpi(MPI_Test(&request, &complete, MPI_STATUS_IGNORE));
    return complete != 0;
  });
}

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

int first_ranks(int value, MPI_Comm comm) {
  check_mpi(MPI_Bcast(&value, 1, MPI_INT, 0, comm));
  return value;
}

}  // namespace

std::shared_ptr<Context> Context::of(MPI_Comm comm, const CommOptions& options) {
  if (!mpi_is_running()) fail("MPI is not running: call MPI_Init before making a mesh or a group");
  if (comm == MPI_COMM_NULL) fail("cannot make a mesh or a group over MPI_COMM_NULL");
  int flag = 0;
  check_mpi(MPI_Comm_test_inter(comm, &flag));
  if (flag != 0) fail("cannot make a mesh or a group over an intercommunicator");

  KeptContexts* kept = nullptr;
  check_mpi(MPI_Comm_get_attr(comm, context_key(), static_cast<void*>(&kept), &flag));
  if (flag == 0) {
    kept = new KeptContexts;
    check_mpi(MPI_Comm_set_attr(comm, context_key(), kept));
  }
  for (const auto& [key, context] : *kept) {
    if (key == options) return context;
  }
  meet(comm);
  auto context = std::make_shared<Context>(comm, agreed_options(comm, options));
  kept->emplace_back(options, context);
  return context;
}

Context::Context(MPI_Comm comm, const CommOptions& options)
    : rank_(rank_in(comm)),
      places_(size_of(comm)),
      checks_calls_(options.check_calls),
      links_(places_.size()),
      exchanges_(places_.size()) {
  check_mpi(MPI_Comm_dup(comm, &comm_));
  check_mpi(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN));
  MPI_Comm machine = MPI_COMM_NULL, node = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
  const int node_in_machine = options.node_size > 0 ? rank_in(machine) / options.node_size : 0;
  check_mpi(MPI_Comm_split(machine, node_in_machine, rank_, &node));

  const Place place{first_ranks(rank_, machine), first_ranks(rank_, node), rank_in(node)};
  check_mpi(
      MPI_Allgather(&place, sizeof place, MPI_BYTE, places_.data(), sizeof place, MPI_BYTE, comm_));
  agree_on_machine(machine, options);
  if (options.shared_memory) open_staging(node, options.staging_bytes);
  MPI_Comm_free(&node);
  MPI_Comm_free(&machine);
}

Context::~Context() {
  links_.clear();
  // Formally collective, but MPI only marks the communicator for deallocation.
  if (mpi_is_running()) MPI_Comm_free(&comm_);
}

void Context::agree_on_machine(MPI_Comm machine, const CommOptions& options) {
  const double cores = core_share(machine);
  set_core_share(std::max(1, static_cast<int>(cores)));
  const auto flops = [](DType dtype) { return kernels::gemm_kernel(dtype).nominal_flops; };
  struct {
    double cores, memory, rdma, negated_threads;
    std::array<double, 3> flops;
  } least{cores,
          memory_bytes(),
          has_rdma_device() ? 1.0 : 0.0,
          -1.0 * thread_count(),
          {flops(DType::f64), flops(DType::f32), flops(DType::bf16)}};
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &least, sizeof least / sizeof(double), MPI_DOUBLE, MPI_MIN,
                          comm_));

  oversubscribed_ = least.cores < 1;
  if (cores < 1) engine().shares_core = true;
  machine_memory_ = least.memory;
  profile_ = least.rdma > 0 ? MachineProfile::rdma() : MachineProfile::tcp();
  profile_.core_flops = least.flops;
  profile_.threads = static_cast<int>(-least.negated_threads);
  profile_ = options.profile.value_or(profile_);
}

void Context::open_staging(MPI_Comm node, Index staging_bytes) {
  const int peers = size_of(node) - 1;
  if (peers == 0) return;
  const Index affordable = (staging_bytes / peers - ring_bytes(0)) / 256 * 256;
  ring_capacity_ = std::clamp(affordable, smallest_ring, largest_ring);
  staging_.emplace(node, peers * ring_bytes(ring_capacity_));
}

bool Context::shares_memory_with(int rank) const {
  return staging_ && !staging_->empty() && node_of(rank) == node_of(rank_);
}

Link& Context::link(int rank) {
  std::unique_ptr<Link>& link = links_[rank];
  if (link) return *link;
  if (rank == rank_) {
    link = make_self_link(rank);
  } else if (shares_memory_with(rank)) {
    const auto ring = [&](int from, int to) {
      const int writer = places_[from].index_in_node, reader = places_[to].index_in_node;
      return staging_->part(reader) + (writer - (writer > reader)) * ring_bytes(ring_capacity_);
    };
    link = make_ring_link(rank, ring(rank_, rank), ring(rank, rank_), ring_capacity_);
  } else {
    link = make_message_link(comm_, rank, profile_.chunk_bytes);
  }
  return *link;
}

}  // namespace shardmesh::detail
