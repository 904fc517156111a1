#include "shardmesh/comm/group.hpp"

#include <map>
#include <numeric>

#include "comm/context.hpp"
#include "core/fail.hpp"

namespace shardmesh {

Group::Group(MPI_Comm comm, const CommOptions& options) {
  State state{detail::Context::of(comm, options)};
  state.members.resize(state.context->size());
  std::iota(state.members.begin(), state.members.end(), 0);
  state.rank = state.context->rank();
  state_ = std::make_shared<const State>(std::move(state));
}

Group Group::subgroup(std::span<const int> ranks) const {
  State state{.context = state_->context, .rank = -1};
  std::vector<bool> taken(size());
  for (const int member : ranks) {
    if (member < 0 || member >= size()) {
      fail("subgroup: there is no rank {} in a group of {}", member, size());
    }
    if (taken[member]) fail("subgroup: rank {} is listed twice", member);
    taken[member] = true;
    if (member == rank()) state.rank = static_cast<int>(state.members.size());
    state.members.push_back(comm_rank(member));
  }
  if (state.rank < 0) fail("subgroup: this rank, {}, is not listed", rank());
  return Group(std::move(state));
}

int Group::node_of(int rank) const { return context().node_of(comm_rank(rank)); }

bool Group::shares_memory_with(int rank) const {
  return context().shares_memory_with(comm_rank(rank));
}

bool Group::oversubscribed() const { return context().oversubscribed(); }

const MachineProfile& Group::profile() const { return context().profile(); }

bool Group::surely_fits(double bytes) const { return bytes * size() <= context().machine_memory(); }

void Group::require_memory(std::string_view what, FunctionRef<double(int)> bytes_of) const {
  std::map<int, double> needs;
  for (int rank = 0; rank < size(); ++rank) {
    needs[context().machine_of(comm_rank(rank))] += bytes_of(rank);
  }
  for (const auto& [machine, bytes] : needs) {
    if (bytes <= context().machine_memory()) continue;
    fail("{} cannot fit in memory: the ranks of one machine need {}, and it has {}", what,
         bytes_to_string(bytes), bytes_to_string(context().machine_memory()));
  }
}

}  // namespace shardmesh
