#include "moe/parcels.hpp"

#include "shardmesh/core/threads.hpp"

namespace shardmesh::moe::detail {
namespace {

/// Lanes are cut into pieces of one message each, which is what a rank can wait for.
Index parcels_per_piece(const Plan& plan, const Matrix& parcels) {
  const Index row_bytes = std::max<Index>(1, parcels.cols * size_of(parcels.dtype));
  return std::max<Index>(1, plan.group.profile().chunk_bytes / row_bytes);
}

template <class Action>
void for_each_piece(Range parcels, Index piece, const Action& action) {
  for (Index begin = parcels.begin; begin < parcels.end; begin += piece) {
    action(Range{begin, std::min(begin + piece, parcels.end)});
  }
}

}  // namespace

Outward::Outward(const Plan& plan, const ConstMatrix& tokens, DType wire)
    : plan_(plan),
      parcels_(wire, plan.parcels(), tokens.cols),
      piece_(parcels_per_piece(plan, parcels_)),
      exchange_(plan.group, "moe dispatch"),
      arrivals_(plan.inbound.size()) {
  for (std::size_t index = 1; index < plan.inbound.size(); ++index) {
    const Lane& lane = plan.inbound[index];
    for_each_piece(lane.parcels, piece_, [&](Range piece) {
      arrivals_[index].push_back(exchange_.receive(lane.peer, parcels_.row_block(piece)));
    });
  }
  // A few pieces at a time, so that the first travel while the rest are packed.
  const Index stretch = 2 * piece_ * thread_count();
  for (const Lane& lane : plan.outbound) {
    for_each_piece(lane.parcels, stretch, [&](Range packed) {
      kernels::sum_rows(tokens, plan.token_of_parcel.plain(), packed.begin,
                        parcels_.row_block(packed));
      if (lane.peer == plan.group.rank()) return;
      for_each_piece(packed, piece_,
                     [&](Range piece) { exchange_.send(lane.peer, parcels_.row_block(piece)); });
      make_progress();
    });
  }
}

void Outward::await(Index experts) const {
  for (std::size_t index = 1; index < arrivals_.size(); ++index) {
    const Index needed = plan_.inbound[index].needed[experts];
    if (needed > 0) exchange_.done(arrivals_[index][(needed - 1) / piece_]).wait();
  }
}

void Outward::take(Range rows, const Matrix& to) const {
  kernels::sum_rows(parcels_, plan_.parcel_of_row.plain(), rows.begin, to);
}

void Outward::take_weighted(Range rows, const ConstMatrix& expert_outputs, const Matrix& to,
                            std::span<double> weight_gradients) const {
  kernels::dot_rows(parcels_, plan_.parcel_of_row.rows.data() + rows.begin, expert_outputs,
                    weight_gradients.data() + rows.begin);
  kernels::sum_rows(parcels_, plan_.parcel_of_row.weighted(), rows.begin, to);
}

Homeward::Homeward(const Plan& plan, const ConstMatrix& rows, const kernels::RowLists& sums)
    : plan_(plan),
      rows_(rows),
      sums_(sums),
      parcels_(rows.dtype, plan.parcels(), rows.cols),
      piece_(parcels_per_piece(plan, parcels_)),
      exchange_(plan.group, "moe combine"),
      released_(plan.inbound.size()) {
  for (const Lane& lane : std::span(plan.outbound).first(plan.outbound.size() - 1)) {
    for_each_piece(lane.parcels, piece_,
                   [&](Range piece) { exchange_.receive(lane.peer, parcels_.row_block(piece)); });
  }
}

void Homeward::release(Index experts) {
  // This rank's own lane comes last, while the others travel.
  for (Index index = std::ssize(released_) - 1; index >= 0; --index) {
    const InboundLane& lane = plan_.inbound[index];
    Index end = lane.finished[experts];
    if (end < lane.parcels.size()) end -= end % piece_;
    const Range ready{lane.parcels.begin + released_[index], lane.parcels.begin + end};
    released_[index] = end;
    kernels::sum_rows(rows_, sums_, ready.begin, parcels_.row_block(ready));
    if (index == 0) continue;
    for_each_piece(ready, piece_,
                   [&](Range piece) { exchange_.send(lane.peer, parcels_.row_block(piece)); });
    make_progress();
  }
}

void Homeward::finish(const Matrix& tokens) {
  release(plan_.experts());
  exchange_.all().wait();
  kernels::sum_rows(parcels_, plan_.parcels_of_token.plain(), 0, tokens);
}

Request start_returning(const Plan& plan, std::span<const double> of_rows,
                        std::vector<double>& of_routes) {
  Exchange exchange(plan.group, "moe weight gradients");
  std::vector<double> in_lanes(plan.inbound.back().routes.end);
  for (Index row = 0; row < plan.rows(); ++row) in_lanes[plan.route_of_row[row]] = of_rows[row];
  const View all = std::span(in_lanes);
  for (int step = 1; step < plan.group.size(); ++step) {
    const Lane &in = plan.inbound[step], &out = plan.outbound[step - 1];
    exchange.send(in.peer, all.part(in.routes));
    exchange.receive(out.peer, all.part(out.routes));
  }
  co_await exchange.all();
  of_routes.assign(plan.tokens * plan.choices, 0);
  for (std::size_t route = 0; route < plan.origin_of_route.size(); ++route) {
    of_routes[plan.origin_of_route[route]] = in_lanes[route];
  }
}

}  // namespace shardmesh::moe::detail
