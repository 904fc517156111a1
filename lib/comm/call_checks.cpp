#include "comm/call_checks.hpp"

#include <vector>

#include "comm/context.hpp"
#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/exchange.hpp"

namespace shardmesh::detail {

bool checks_calls(const Group& group) { return group.context().checks_calls(); }

void announce_refusal(const Group& group, std::string_view operation, std::string_view reason) {
  if (checks_calls(group))
    const Exchange opened(group, fmt::format("{}(refused: {})", operation, reason));
}

void check_lengths(const Group& group, std::string_view operation, FunctionRef<Index(int)> sent_to,
                   FunctionRef<Index(int)> expected_from) {
  if (!checks_calls(group)) return;
  std::vector<Index> sent(group.size()), coming(group.size());
  Exchange exchange(group, operation);
  for (int peer = 0; peer < group.size(); ++peer) {
    sent[peer] = sent_to(peer);
    exchange.send(peer, std::span(&sent[peer], 1));
    exchange.receive(peer, std::span(&coming[peer], 1));
  }
  exchange.all().wait();
  agree(group, [&] {
    for (int peer = 0; peer < group.size(); ++peer) {
      if (coming[peer] == expected_from(peer)) continue;
      fail("{}: rank {} sends {} elements to rank {}, which expects {}", operation,
           group.comm_rank(peer), coming[peer], group.comm_rank(group.rank()), expected_from(peer));
    }
  });
}

}  // namespace shardmesh::detail
