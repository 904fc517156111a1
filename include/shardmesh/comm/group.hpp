#pragma once

#include <mpi.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "shardmesh/comm/machine.hpp"
#include "shardmesh/core/function_ref.hpp"

namespace shardmesh {

namespace detail {
class Context;
}

/// How ranks talk. All ranks pass the same options; rank 0's environment holds for all.
struct CommOptions {
  /// Whether ranks of a node talk through shared memory. SHARDMESH_TRANSPORT=mpi also turns it off.
  bool shared_memory = true;
  /// Treats at most this many ranks as one node, such as one NUMA domain's. 0 takes
  /// SHARDMESH_NODE_SIZE, or else the whole machine.
  int node_size = 0;
  /// The most shared memory for one rank. If the node is short of it, messages are used.
  Index staging_bytes = Index{4} << 20;
  /// Whether each collective first checks that all ranks make the same call, which costs a round
  /// of messages. SHARDMESH_CHECK=1 also turns it on.
  bool check_calls = false;
  /// By default the built-in RDMA profile if every rank has an RDMA device, else the TCP profile,
  /// with this CPU's nominal rates.
  std::optional<MachineProfile> profile;

  friend bool operator==(const CommOptions&, const CommOptions&) = default;
};

/// An ordered set of ranks, of which this rank is one. A cheap handle; it may outlive both its
/// communicator and MPI_Finalize. Use the library's communication from one thread at a time.
class Group {
 public:
  /// All ranks of `comm`, in its order. Collective over `comm`. The library works on a duplicate,
  /// which it keeps with `comm` for later groups and meshes.
  explicit Group(MPI_Comm comm, const CommOptions& options = {});

  /// The given ranks of this group, in that order, which must include this one. Not collective.
  Group subgroup(std::span<const int> ranks) const;

  int size() const { return static_cast<int>(state_->members.size()); }
  int rank() const { return state_->rank; }
  /// A member's rank in the communicator.
  int comm_rank(int rank) const { return state_->members[rank]; }
  /// A number that is the same for the members on one node.
  int node_of(int rank) const;
  /// Whether this rank reaches another member through shared memory.
  bool shares_memory_with(int rank) const;
  /// Whether any machine has more ranks than cores.
  bool oversubscribed() const;
  /// What plans assume. The same on every rank.
  const MachineProfile& profile() const;

  /// Throws if `bytes_of(rank)`, summed over the members on any machine, is more than the smallest
  /// machine's memory. `what` begins the message. Not collective, yet all ranks decide alike.
  void require_memory(std::string_view what, FunctionRef<double(int)> bytes_of) const;
  /// True if `require_memory` would accept this many bytes on every member.
  bool surely_fits(double bytes) const;

  /// Whether both groups came from one communicator with the same options.
  bool same_communicator(const Group& other) const {
    return state_->context == other.state_->context;
  }
  /// The same ranks of the same communicator, in the same order.
  friend bool operator==(const Group& a, const Group& b) {
    return a.state_ == b.state_ ||
           (a.same_communicator(b) && a.state_->members == b.state_->members);
  }

  /// For the exchange engine.
  detail::Context& context() const { return *state_->context; }

 private:
  struct State {
    std::shared_ptr<detail::Context> context;
    std::vector<int> members;
    int rank = 0;
  };
  explicit Group(State state) : state_(std::make_shared<const State>(std::move(state))) {}

  std::shared_ptr<const State> state_;
};

}  // namespace shardmesh
