#include "gemm/pattern.hpp"

#include <fmt/format.h>

#include <numeric>

namespace shardmesh::gemm_detail {
namespace {

constexpr Dim dims_of[3][2] = {{M, K}, {K, N}, {M, N}};

Operand stationary_in(Dataflow dataflow) {
  constexpr Operand operands[] = {C, A, B};
  return operands[static_cast<int>(dataflow)];
}

std::array<Operand, 2> moving_in(Dataflow dataflow) {
  const Operand stationary = stationary_in(dataflow);
  return {stationary == A ? B : A, stationary == C ? B : C};
}

Dim other_dim(Operand operand, Dim dim) { return dims_of[operand][dims_of[operand][0] == dim]; }

}  // namespace

Dim Pattern::cut_dim(Dataflow dataflow) {
  constexpr Dim dims[] = {K, N, M};
  return dims[static_cast<int>(dataflow)];
}

std::optional<std::string> Pattern::refusal(const Geometry& geometry, Algorithm algorithm,
                                            Dataflow dataflow) {
  if (algorithm != Algorithm::cannon) return std::nullopt;
  if (geometry.parts(C, M) != geometry.parts(C, N)) {
    return fmt::format(
        "Cannon needs a square mesh, but C is split {}x{}; MeshSlice and SUMMA take any",
        geometry.parts(C, M), geometry.parts(C, N));
  }
  if (dataflow != Dataflow::output_stationary) return "Cannon is output-stationary only";
  return std::nullopt;
}

Index Pattern::natural_block(const Geometry& geometry, Dataflow dataflow, Index slices) {
  const auto [first, second] = moving_in(dataflow);
  const Dim cut = cut_dim(dataflow);
  const Index owners = std::lcm<Index>(geometry.parts(first, cut), geometry.parts(second, cut));
  return std::max<Index>(1, ceil_div(geometry.size(cut), slices * owners));
}

Pattern::Pattern(const Geometry& geometry, const GemmStrategy& strategy)
    : geometry_(geometry),
      strategy_(strategy),
      stationary_(stationary_in(strategy.dataflow)),
      cut_dim_(cut_dim(strategy.dataflow)),
      moving_(moving_in(strategy.dataflow)) {
  const auto extent = [&](Dim dim) {
    return ceil_div(geometry.size(dim), geometry.parts(stationary_, dim));
  };
  // Each band moves the other matrix again, so bands cut the longer side. They never cut K, or C
  // would be rounded once for each.
  band_dim_ = stationary_ != C ? free_dim(C) : extent(M) >= extent(N) ? M : N;

  switch (strategy.algorithm) {
    case Algorithm::summa:
      routes_[A] = routes_[B] = Route::relay;
      cut_summa_panels();
      break;
    case Algorithm::cannon:
      routes_[A] = routes_[B] = Route::shift;
      cut_ring_blocks(A);
      break;
    case Algorithm::wang: {
      const auto traffic = [&](Operand moving) {
        return double(extent(free_dim(moving)) * size_of(geometry.panel_type(moving))) *
               (1 - 1.0 / ring_size(moving));
      };
      shifted_ = moving_[traffic(moving_[1]) > traffic(moving_[0])];
      for (const Operand moving : moving_) routes_[moving] = Route::whole;
      routes_[shifted_] = shifted_ == C ? Route::direct : Route::shift;
      cut_ring_blocks(shifted_);
      break;
    }
    case Algorithm::collective: routes_ = {Route::whole, Route::whole, Route::whole}; break;
    default: break;
  }
  rounds_per_band_ = panels_.empty() ? strategy.slices : std::ssize(panels_);
}

// Panels never straddle owners. Taking the owners in turn keeps all their links busy.
void Pattern::cut_summa_panels() {
  std::vector<Panel> segments;
  const auto [first, second] = moving_;
  for (int i = 0, j = 0;
       i < geometry_.parts(first, cut_dim_) && j < geometry_.parts(second, cut_dim_);) {
    const Range left = geometry_.part(first, cut_dim_, i),
                right = geometry_.part(second, cut_dim_, j);
    Panel segment{intersect(left, right)};
    segment.owner_part[first] = i;
    segment.owner_part[second] = j;
    if (!segment.range.empty()) segments.push_back(segment);
    ++(left.end < right.end ? i : j);
  }
  if (segments.empty()) segments.emplace_back();
  const Index per_segment = ceil_div(strategy_.slices, std::ssize(segments));
  for (Index index = 0; index < per_segment; ++index) {
    for (const Panel& segment : segments) {
      panels_.push_back({balanced_part(segment.range, per_segment, index), segment.owner_part});
    }
  }
}

void Pattern::cut_ring_blocks(Operand moving) {
  const int count = ring_size(moving);
  for (int index = 0; index < count; ++index) {
    panels_.push_back({geometry_.parts(moving, cut_dim_) == count
                           ? geometry_.part(moving, cut_dim_, index)
                           : balanced_part({0, geometry_.size(cut_dim_)}, count, index)});
  }
}

Dim Pattern::free_dim(Operand moving) const { return other_dim(moving, cut_dim_); }

Index Pattern::rounds_per_panel(Operand moving) const {
  // Wang's ranks finish different blocks of C in each round, so an owner's sum spans the rounds.
  const bool spans_band = route(moving) == Route::whole || (moving == C && shifted_ == C);
  return spans_band ? rounds_per_band_ : 1;
}

Range Pattern::work(int rank, Dim dim, Index round) const {
  const Range tile = geometry_.range(stationary_, dim, rank);
  if (dim != band_dim_ || strategy_.bands == 1) return tile;
  return balanced_part(tile, strategy_.bands, round / rounds_per_band_);
}

bool Pattern::has_work(int rank, Index round) const {
  return !work(rank, dims_of[stationary_][0], round).empty() &&
         !work(rank, dims_of[stationary_][1], round).empty();
}

Stripes Pattern::cut(int rank, Index round) const {
  Index index = round % rounds_per_band_;
  if (panels_.empty())
    return {{0, geometry_.size(cut_dim_)}, strategy_.block, strategy_.slices, index};
  if (strategy_.algorithm == Algorithm::cannon) index += ring_place(A, rank) + ring_place(B, rank);
  // A rank starts with its own block of a factor, and ends with its own block of C.
  if (strategy_.algorithm == Algorithm::wang) index += ring_place(shifted_, rank) + (shifted_ == C);
  return {panels_[index % rounds_per_band_].range};
}

std::vector<Stripes> Pattern::parts(int rank, Index round) const {
  const Stripes whole = cut(rank, round);
  if (whole.empty() || !has_work(rank, round)) return {};
  if (!strategy_.own_piece_apart) return {whole};

  const Range first = geometry_.range(moving_[0], cut_dim_, rank);
  const Range second = geometry_.range(moving_[1], cut_dim_, rank);
  std::array edges{whole.range.begin, whole.range.end, first.begin,
                   first.end,         second.begin,    second.end};
  std::sort(edges.begin(), edges.end());
  std::vector<Stripes> pieces;
  for (std::size_t i = 1; i < edges.size(); ++i) {
    const Stripes piece = whole.within({edges[i - 1], edges[i]});
    if (!piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

Stripes Pattern::panel_cut(Operand moving, int rank, Index round) const {
  return rounds_per_panel(moving) > 1 ? Stripes{{0, geometry_.size(cut_dim_)}} : cut(rank, round);
}

std::span<const int> Pattern::ring_axes(Operand moving) const {
  return geometry_.axes(stationary_, other_dim(stationary_, free_dim(moving)));
}

int Pattern::ring_place(Operand moving, int rank) const {
  return geometry_.mesh().position(rank, ring_axes(moving));
}

int Pattern::ring_neighbour(Operand moving, int rank, int distance) const {
  const int size = ring_size(moving);
  return geometry_.mesh().rank_at(rank, ring_axes(moving),
                                  (ring_place(moving, rank) + distance + size) % size);
}

int Pattern::hops(Operand moving, int rank, Index round) const {
  if (route(moving) != Route::relay) return 1;
  const int size = ring_size(moving),
            head = panels_[round % rounds_per_band_].owner_part[moving] % size;
  return (ring_place(moving, rank) - head + size) % size;
}

std::optional<int> Pattern::forwarder(Operand moving, int rank, Index round) const {
  if (route(moving) == Route::relay && hops(moving, rank, round) > 0)
    return ring_neighbour(moving, rank, -1);
  if (route(moving) == Route::shift && round % rounds_per_band_ > 0)
    return ring_neighbour(moving, rank, 1);
  return std::nullopt;
}

int Pattern::forward_target(Operand moving, int rank) const {
  return ring_neighbour(moving, rank, route(moving) == Route::relay ? 1 : -1);
}

}  // namespace shardmesh::gemm_detail
