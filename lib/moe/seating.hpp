#pragma once

#include <optional>
#include <span>
#include <vector>

#include "moe/owned_matrix.hpp"
#include "shardmesh/moe/gate.hpp"

// The part of gating in which tokens meet each other, across ranks too.
namespace shardmesh::moe::detail {

/// Where each rank's tokens lie in the batch.
struct Census {
  /// Collective.
  Census(const Group& group, Index tokens, Index real_tokens);

  Range tokens_of(int rank) const { return {starts[rank], starts[rank + 1]}; }

  std::vector<Index> starts{0};
  Index real_before = 0;  ///< On earlier ranks.
  Index real_total = 0;
};

/// The outcome of the contest for capacity, in the token groups of which this rank has a part.
struct Seating {
  /// For each route, whether its expert had room.
  std::vector<std::uint8_t> seated;
  /// For each token, its group's row in `crowding`.
  std::vector<Index> group_of;
  /// For each group and expert, c / (E * S^2) for c first choices out of S real tokens. Its dot
  /// product with a token's probabilities is that token's part of the group's auxiliary loss.
  OwnedMatrix crowding;
  /// The groups that begin on this rank and have real tokens on any.
  Index groups_begun = 0;
};

/// Seats all first choices of a group in token order, then all second choices, and so on. `chosen`
/// is laid out as in Routes. Collective.
Seating seat(const Group& group, const Census& census, std::span<const std::int32_t> chosen,
             Index experts, const GateOptions& options, std::optional<double> capacity_factor,
             DType dtype);

}  // namespace shardmesh::moe::detail
