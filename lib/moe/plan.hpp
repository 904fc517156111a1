#pragma once

#include <vector>

#include "kernels/indexed_rows.hpp"
#include "shardmesh/comm/group.hpp"
#include "shardmesh/moe/routes.hpp"

// A parcel is one token's row on its way to one rank, or the sum that comes back. Parcels go out in
// the order of the first expert that needs them, and come back in the order of the last. So a rank
// can start on an expert while the later ones' parcels still travel, and return its results early.
//
// A rank keeps all parcels of a transfer in one matrix: first those of its tokens for other ranks,
// then those for itself, then those of other ranks' tokens. Lists of routes are laid out likewise.
namespace shardmesh::moe::detail {

/// The traffic from one rank's tokens to one rank's experts, as this rank lays it out.
struct Lane {
  int peer = 0;
  Range routes;
  Range parcels;
};

/// A lane to this rank's experts.
struct InboundLane : Lane {
  /// At index i, how many of the lane's parcels the first i experts need.
  std::vector<Index> needed;
  /// At index i, how many of them no later expert adds to.
  std::vector<Index> finished;
};

/// Owns what a kernels::RowLists borrows.
struct Lists {
  std::vector<Index> offsets;
  std::vector<Index> rows;
  std::vector<double> weights;

  kernels::RowLists plain() const { return {offsets, rows, {}}; }
  kernels::RowLists weighted() const { return {offsets, rows, weights}; }
};

/// Who sends which row where, for one set of routes.
struct Plan {
  /// Collective. The routes must be valid.
  Plan(const Group& ranks, const Routes& routes);

  Index experts() const { return std::ssize(offsets) - 1; }
  Index rows() const { return offsets.back(); }
  Index parcels() const { return inbound.back().parcels.end; }
  /// The parcels that this rank's tokens make for other ranks.
  Index parcels_sent() const { return inbound.front().parcels.begin; }

  Group group;
  Index tokens;
  int choices;
  std::vector<Lane> outbound;        ///< This rank's own lane is the last.
  std::vector<InboundLane> inbound;  ///< This rank's own lane is the first.

  /// Where each local expert's rows begin, and where the last one's end.
  std::vector<Index> offsets;
  /// How many of each expert's rows, the first ones, are this rank's own tokens.
  std::vector<Index> own_rows;

  Lists token_of_parcel;   ///< For each outbound parcel.
  Lists parcel_of_row;     ///< For each expert row, with its route's weight.
  Lists rows_of_parcel;    ///< For each returning parcel, with the weights.
  Lists parcels_of_token;  ///< For each token, those that return to it.

  std::vector<Index> route_of_row;     ///< Each expert row's place among the lanes' routes.
  std::vector<Index> origin_of_route;  ///< Each outbound route's place in the caller's Routes.
};

}  // namespace shardmesh::moe::detail
