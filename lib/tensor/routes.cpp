#include "tensor/routes.hpp"

#include <algorithm>

#include "core/blocks.hpp"
#include "tensor/plan_cache.hpp"

namespace shardmesh {
namespace {

/// With no `renumbered`, both distributions are on one mesh.
Routes plan_routes(const Distribution& from, const Distribution& to, int rank,
                   std::span<const int> renumbered) {
  const MeshShape& mesh = from.mesh();
  const bool one_mesh = renumbered.empty();
  const auto new_rank = [&](int old_rank) { return one_mesh ? old_rank : renumbered[old_rank]; };
  const AxisSet kept = pending_set(from) & pending_set(to);
  const AxisSet fresh = pending_set(to) & ~kept & long_axes(to.mesh());
  // Along an axis that becomes pending, a piece stays where it is, or with the first of its copies.
  const AxisSet staying = one_mesh ? fresh & split_set(from) : 0;
  const std::vector<int> aligned = axes_in(replica_set(from) | kept | staying);
  const std::vector<int> first_only = axes_in(fresh & ~staying);
  const auto feeds = [&](int source, int target) {
    return mesh.position(source, aligned) == mesh.position(target, aligned) &&
           to.mesh().position(new_rank(target), first_only) == 0;
  };

  Routes routes{from, to, rank};
  routes.summed = pending_set(from) & ~kept & long_axes(mesh);
  routes.has_gaps = staying != 0 || !feeds(rank, rank);
  const Box old_tile = from.box(rank), new_tile = to.box(new_rank(rank));
  const std::vector<int> summed = axes_in(routes.summed);
  bool covered = true;
  for (int step = 1; step <= mesh.size(); ++step) {
    const int peer = (rank + step) % mesh.size();
    const Box peer_old = from.box(peer), peer_new = to.box(new_rank(peer));
    covered &= peer_new.empty() || intersect(peer_old, peer_new) == peer_new;
    routes.same_tiles &= peer_old == peer_new;

    const Box leaving = intersect(old_tile, peer_new), coming = intersect(peer_old, new_tile);
    if (!leaving.empty() && feeds(rank, peer)) {
      routes.sends.push_back({peer, relative_to(leaving, old_tile)});
    }
    if (coming.empty() || !feeds(peer, rank) || mesh.position(peer, summed) != 0) continue;
    std::vector<int> sources(mesh.extent(summed));
    for (int term = 0; int& source : sources) source = mesh.rank_at(peer, summed, term++);
    routes.arrivals.push_back({relative_to(coming, new_tile), std::move(sources)});
  }
  const bool only_stays = one_mesh && (split_set(from) & long_axes(mesh) & ~staying) == 0;
  routes.local = routes.summed == 0 && (covered || only_stays);
  routes.contained = covered && routes.summed == 0 && fresh == 0;
  routes.same_tiles &= routes.contained;
  return routes;
}

}  // namespace

std::shared_ptr<const Routes> routes_between(const Distribution& from, const Distribution& to,
                                             int rank) {
  thread_local PlanCache<Routes> cache;
  return cache.find(
      mix_in(mix_in(mix_bits(from.hash()), to.hash()), rank),
      [&](const Routes& routes) {
        return routes.from == from && routes.to == to && routes.rank == rank;
      },
      [&] { return plan_routes(from, to, rank, {}); });
}

Routes routes_across(const Distribution& from, const Distribution& to, int rank,
                     std::span<const int> renumbered) {
  return plan_routes(from, to, rank, renumbered);
}

}  // namespace shardmesh
