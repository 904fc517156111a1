#pragma once

#include <vector>

#include "moe/owned_matrix.hpp"
#include "moe/plan.hpp"
#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/comm/request.hpp"

// The two directions in which rows travel. Each constructor is collective over the plan's group.
namespace shardmesh::moe::detail {

/// Takes a row for each token to the token's experts.
class Outward {
 public:
  /// Starts all transfers; `tokens` is not read again.
  Outward(const Plan& plan, const ConstMatrix& tokens, DType wire);

  /// Waits for all that the first `experts` need. This rank's own tokens need no waiting.
  void await(Index experts) const;
  /// Copies some expert rows, which must have arrived.
  void take(Range rows, const Matrix& to) const;
  /// The backward of the weighted sum, for some rows: sets `to` to what arrived times the routes'
  /// weights, and `weight_gradients` at `rows` to its dot products with `expert_outputs`.
  void take_weighted(Range rows, const ConstMatrix& expert_outputs, const Matrix& to,
                     std::span<double> weight_gradients) const;
  /// Waits for the remaining transfers.
  void finish() const { exchange_.all().wait(); }

 private:
  const Plan& plan_;
  OwnedMatrix parcels_;
  Index piece_;
  Exchange exchange_;
  std::vector<std::vector<TransferId>> arrivals_;  // Of each inbound lane's pieces.
};

/// Brings the sum of its expert rows back to each token.
class Homeward {
 public:
  /// `rows` has all expert rows, and need not be filled yet. `sums` is the plan's `rows_of_parcel`.
  Homeward(const Plan& plan, const ConstMatrix& rows, const kernels::RowLists& sums);

  /// Sends what is complete now that the rows of the first `experts` are filled.
  void release(Index experts);
  /// Sends the rest, waits, and sets a row for each token.
  void finish(const Matrix& tokens);

 private:
  const Plan& plan_;
  ConstMatrix rows_;
  kernels::RowLists sums_;
  OwnedMatrix parcels_;
  Index piece_;
  Exchange exchange_;
  std::vector<Index> released_;  // Of each inbound lane's parcels.
};

/// Returns a number for each expert row to its token's rank. Fills `of_routes` in the order of the
/// caller's Routes, with 0 for those that were dropped. Collective.
Request start_returning(const Plan& plan, std::span<const double> of_rows,
                        std::vector<double>& of_routes);

}  // namespace shardmesh::moe::detail
