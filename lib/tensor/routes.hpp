#pragma once

#include <memory>
#include <vector>

#include "tensor/axis_set.hpp"

namespace shardmesh {

/// One rank's part in moving a tensor between two distributions, in one round of transfers.
struct Routes {
  /// A region, counted from the origin of the tile that it lies in on this rank.
  struct Piece {
    int peer;
    Box box;
  };
  /// A region of the new tile, which is the sum of its sources in their order.
  struct Arrival {
    Box box;
    std::vector<int> sources;
  };

  Distribution from, to;
  int rank;

  bool local = true;       ///< No rank needs anything from another.
  bool contained = true;   ///< Every rank's new tile is a part of its old one.
  bool same_tiles = true;  ///< Every rank's new tile is its old one.
  bool has_gaps = false;   ///< The arrivals leave zeros in this rank's term of a new pending sum.
  AxisSet summed = 0;
  std::vector<Piece> sends;  ///< With what this rank keeps.
  std::vector<Arrival> arrivals;
};

/// Routes on one mesh, from a cache.
std::shared_ptr<const Routes> routes_between(const Distribution& from, const Distribution& to,
                                             int rank);

/// Routes between meshes, where rank r of the first is rank `renumbered[r]` of the second. `from`
/// has no pending sum. Peers are ranks of the first mesh.
Routes routes_across(const Distribution& from, const Distribution& to, int rank,
                     std::span<const int> renumbered);

}  // namespace shardmesh
