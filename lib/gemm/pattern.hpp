#pragma once

#include <optional>

#include "gemm/geometry.hpp"
#include "gemm/stripes.hpp"

namespace shardmesh::gemm_detail {

/// What tells the algorithms apart. One matrix is stationary, and a rank's work is its tile of that
/// matrix times the whole of the third, *cut* dimension. The work goes in rounds, and a pattern
/// says which cut indices a rank takes in each round, and by what route the other two matrices
/// move.
class Pattern {
 public:
  enum class Route : std::uint8_t {
    direct,  ///< Between the owners and the ranks that work on it, round by round.
    whole,   ///< The same, but once for all rounds, and not overlapped with them.
    relay,   ///< From its owner round a ring, within one round.
    shift,   ///< From the neighbour that worked on it in the round before.
  };

  /// The algorithm must be able to run: see `refusal`.
  Pattern(const Geometry& geometry, const GemmStrategy& strategy);

  /// Why an algorithm cannot run in a dataflow on this mesh, if it cannot.
  static std::optional<std::string> refusal(const Geometry& geometry, Algorithm algorithm,
                                            Dataflow dataflow);
  /// The longest MeshSlice block that gives every owner a piece of every slice.
  static Index natural_block(const Geometry& geometry, Dataflow dataflow, Index slices);
  static Dim cut_dim(Dataflow dataflow);

  const Geometry& geometry() const { return geometry_; }
  const GemmStrategy& strategy() const { return strategy_; }
  Operand stationary() const { return stationary_; }
  Dim cut_dim() const { return cut_dim_; }
  /// The dimension that a moving matrix shares with the stationary one.
  Dim free_dim(Operand moving) const;
  Route route(Operand moving) const { return routes_[moving]; }

  /// All bands' rounds, band after band.
  Index rounds() const { return strategy_.bands * rounds_per_band_; }
  Index rounds_per_band() const { return rounds_per_band_; }
  /// The rounds that share one panel of a moving matrix.
  Index rounds_per_panel(Operand moving) const;

  /// A rank's share of one of the stationary matrix's dimensions in a round.
  Range work(int rank, Dim dim, Index round) const;
  bool has_work(int rank, Index round) const;
  Stripes cut(int rank, Index round) const;
  /// The parts of that cut that the rank multiplies one by one; none if it has no work.
  std::vector<Stripes> parts(int rank, Index round) const;
  /// The cut indices of the panel that serves a round.
  Stripes panel_cut(Operand moving, int rank, Index round) const;

  /// The rank that passes this one its panel, if it does not come from the owners.
  std::optional<int> forwarder(Operand moving, int rank, Index round) const;
  /// The only rank that this one may pass a panel to.
  int forward_target(Operand moving, int rank) const;
  /// The transfers in a row that bring a relayed panel to a rank.
  int hops(Operand moving, int rank, Index round) const;

 private:
  struct Panel {
    Range range;
    std::array<int, 3> owner_part{};
  };

  /// The mesh axes along which ranks need the same panels of a moving matrix.
  std::span<const int> ring_axes(Operand moving) const;
  int ring_size(Operand moving) const { return geometry_.mesh().extent(ring_axes(moving)); }
  int ring_place(Operand moving, int rank) const;
  int ring_neighbour(Operand moving, int rank, int distance) const;
  void cut_summa_panels();
  void cut_ring_blocks(Operand moving);

  const Geometry& geometry_;
  GemmStrategy strategy_;
  Operand stationary_;
  Dim cut_dim_;
  std::array<Operand, 2> moving_;
  Dim band_dim_;
  std::array<Route, 3> routes_{};
  Operand shifted_ = A;  // Wang's overlapped matrix.
  std::vector<Panel> panels_;
  Index rounds_per_band_;
};

}  // namespace shardmesh::gemm_detail
