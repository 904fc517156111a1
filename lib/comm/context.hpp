#pragma once

#include <mpi.h>

#include <memory>
#include <optional>
#include <vector>

#include "comm/link.hpp"
#include "comm/shared_segment.hpp"
#include "shardmesh/comm/group.hpp"

namespace shardmesh::detail {

/// The library's own copy of a communicator, with the links to its ranks and the facts that all of
/// them have agreed on. Every group and mesh over that communicator shares it.
class Context {
 public:
  /// The context kept with `comm` for these options. Collective, the first time.
  static std::shared_ptr<Context> of(MPI_Comm comm, const CommOptions& options);

  Context(MPI_Comm comm, const CommOptions& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(places_.size()); }
  /// The lowest rank on the same node, which `node_size` may make smaller than the machine.
  int node_of(int rank) const { return places_[rank].node; }
  /// The lowest rank on the same machine.
  int machine_of(int rank) const { return places_[rank].machine; }
  bool shares_memory_with(int rank) const;

  const MachineProfile& profile() const { return profile_; }
  bool checks_calls() const { return checks_calls_; }
  bool oversubscribed() const { return oversubscribed_; }
  double machine_memory() const { return machine_memory_; }

  Link& link(int rank);
  /// Numbers a new exchange between this rank and `rank`.
  std::uint64_t next_exchange(int rank) { return exchanges_[rank]++; }

 private:
  struct Place {
    int machine;
    int node;
    int index_in_node;
  };

  void agree_on_machine(MPI_Comm machine, const CommOptions& options);
  void open_staging(MPI_Comm node, Index staging_bytes);

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  std::vector<Place> places_;
  MachineProfile profile_;
  bool checks_calls_ = false;
  bool oversubscribed_ = false;
  double machine_memory_ = 0;
  std::optional<SharedSegment> staging_;
  Index ring_capacity_ = 0;
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<std::uint64_t> exchanges_;
};

}  // namespace shardmesh::detail
