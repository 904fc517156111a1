#include "moe/plan.hpp"

#include <algorithm>
#include <numeric>

#include "shardmesh/comm/exchange.hpp"

namespace shardmesh::moe::detail {
namespace {

constexpr Index unset = -1;

template <class T>
std::span<T> part(std::vector<T>& values, Range range) {
  return std::span(values).subspan(range.begin, range.size());
}

/// For each key, the positions at which it stands in `keys`, in order. Negative keys are left out.
template <class Key>
Lists positions_by_key(const std::vector<Key>& keys, Index key_count) {
  Lists lists{std::vector<Index>(key_count + 1)};
  for (const Key key : keys) {
    if (key >= 0) ++lists.offsets[key + 1];
  }
  std::partial_sum(lists.offsets.begin(), lists.offsets.end(), lists.offsets.begin());
  lists.rows.resize(lists.offsets.back());
  std::vector<Index> next = lists.offsets;
  for (Index position = 0; position < std::ssize(keys); ++position) {
    if (keys[position] >= 0) lists.rows[next[keys[position]]++] = position;
  }
  return lists;
}

/// Each parcel's place on the way back, given the parcel of each of a lane's routes.
std::vector<Index> return_order(std::span<const Index> parcel_of_route, Index parcels) {
  std::vector<Index> places(parcels, unset);
  for (Index route = std::ssize(parcel_of_route) - 1; route >= 0; --route) {
    Index& place = places[parcel_of_route[route]];
    if (place == unset) place = --parcels;
  }
  return places;
}

class Planner {
 public:
  Planner(Plan& plan, const Routes& routes) : plan_(plan), group_(plan.group), routes_(routes) {}

  void run() {
    sort_own_routes();
    exchange_routes();
    plan_token_side();
    plan_expert_side();
  }

 private:
  Range experts_of(int rank) const {
    return balanced_part({0, routes_.experts}, group_.size(), rank);
  }
  int neighbour(int step) const { return (group_.rank() + group_.size() + step) % group_.size(); }

  void sort_own_routes() {
    const Lists by_expert = positions_by_key(routes_.expert, routes_.experts);
    std::vector<Index>& parcel_tokens = plan_.token_of_parcel.rows;
    std::vector<Index> latest_parcel(plan_.tokens, unset);
    for (int step = 1; step <= group_.size(); ++step) {
      const Range experts = experts_of(neighbour(step));
      const Index first_route = std::ssize(parcel_), first_parcel = std::ssize(parcel_tokens);
      std::vector<Index>& header = sent_headers_.emplace_back();
      for (Index expert = experts.begin; expert < experts.end; ++expert) {
        header.push_back(by_expert.offsets[expert + 1] - by_expert.offsets[expert]);
      }
      for (Index at = by_expert.offsets[experts.begin]; at < by_expert.offsets[experts.end]; ++at) {
        const Index route = by_expert.rows[at], token = route / routes_.choices;
        if (latest_parcel[token] < first_parcel) {
          latest_parcel[token] = std::ssize(parcel_tokens);
          parcel_tokens.push_back(token);
        }
        parcel_.push_back(latest_parcel[token] - first_parcel);
        weight_.push_back(routes_.weight[route]);
        plan_.origin_of_route.push_back(route);
      }
      header.push_back(std::ssize(parcel_tokens) - first_parcel);
      plan_.outbound.push_back({neighbour(step),
                                {first_route, std::ssize(parcel_)},
                                {first_parcel, std::ssize(parcel_tokens)}});
    }
  }

  void exchange_routes() {
    const TransferOptions narrow{.wire = DType::i32};
    Exchange exchange(group_, "moe routes");
    headers_.assign(group_.size(), sent_headers_.back());
    for (int step = 1; step < group_.size(); ++step) {
      exchange.send(neighbour(step), std::span(sent_headers_[step - 1]), narrow);
      exchange.receive(neighbour(-step), std::span(headers_[step]), narrow);
    }
    exchange.all().wait();

    plan_.inbound.push_back({plan_.outbound.back()});
    for (int step = 1; step < group_.size(); ++step) {
      const std::vector<Index>& header = headers_[step];
      const Index route = plan_.inbound.back().routes.end, parcel = plan_.parcels();
      plan_.inbound.push_back({{neighbour(-step),
                                {route, std::accumulate(header.begin(), header.end() - 1, route)},
                                {parcel, parcel + header.back()}}});
    }
    parcel_.resize(plan_.inbound.back().routes.end);
    weight_.resize(parcel_.size());
    for (int step = 1; step < group_.size(); ++step) {
      const Lane &out = plan_.outbound[step - 1], &in = plan_.inbound[step];
      exchange.send(out.peer, part(parcel_, out.routes), narrow);
      exchange.send(out.peer, part(weight_, out.routes));
      exchange.receive(in.peer, part(parcel_, in.routes), narrow);
      exchange.receive(in.peer, part(weight_, in.routes));
    }
    exchange.all().wait();
  }

  void plan_token_side() {
    const std::vector<Index>& sent = plan_.token_of_parcel.rows;
    std::vector<Index> returning(sent.size());
    for (const Lane& lane : plan_.outbound) {
      const std::vector<Index> places =
          return_order(part(parcel_, lane.routes), lane.parcels.size());
      for (Index parcel = 0; parcel < lane.parcels.size(); ++parcel) {
        returning[lane.parcels.begin + places[parcel]] = sent[lane.parcels.begin + parcel];
      }
    }
    plan_.parcels_of_token = positions_by_key(returning, plan_.tokens);
  }

  void plan_expert_side() {
    const Index experts = experts_of(group_.rank()).size();
    plan_.own_rows.assign(headers_.front().begin(), headers_.front().end() - 1);
    plan_.offsets.assign(experts + 1, 0);
    for (Index expert = 0; expert < experts; ++expert) {
      plan_.offsets[expert + 1] = plan_.offsets[expert];
      for (const auto& header : headers_) plan_.offsets[expert + 1] += header[expert];
    }
    plan_.parcel_of_row.rows.resize(plan_.rows());
    plan_.parcel_of_row.weights.resize(plan_.rows());
    plan_.route_of_row.resize(plan_.rows());

    std::vector<Index> next_row = plan_.offsets, returning(plan_.rows());
    for (int step = 0; step < group_.size(); ++step) {
      InboundLane& lane = plan_.inbound[step];
      const std::vector<Index> places =
          return_order(part(parcel_, lane.routes), lane.parcels.size());
      lane.needed.assign(experts + 1, 0);
      std::vector<Index> last_expert(lane.parcels.size());
      for (Index expert = 0, route = lane.routes.begin; expert < experts; ++expert) {
        lane.needed[expert + 1] = lane.needed[expert];
        for (const Index end = route + headers_[step][expert]; route < end; ++route) {
          const Index row = next_row[expert]++, parcel = parcel_[route];
          plan_.parcel_of_row.rows[row] = lane.parcels.begin + parcel;
          plan_.parcel_of_row.weights[row] = weight_[route];
          plan_.route_of_row[row] = route;
          returning[row] = lane.parcels.begin + places[parcel];
          lane.needed[expert + 1] = std::max(lane.needed[expert + 1], parcel + 1);
          last_expert[parcel] = expert;
        }
      }
      lane.finished = positions_by_key(last_expert, experts).offsets;
    }
    plan_.rows_of_parcel = positions_by_key(returning, plan_.parcels());
    for (const Index row : plan_.rows_of_parcel.rows) {
      plan_.rows_of_parcel.weights.push_back(plan_.parcel_of_row.weights[row]);
    }
  }

  Plan& plan_;
  const Group& group_;
  const Routes& routes_;
  // For each outbound and each inbound lane: the routes to each expert, then the parcels.
  std::vector<std::vector<Index>> sent_headers_, headers_;
  // For each route of all lanes, sorted by expert in each: its parcel in the lane, and its weight.
  std::vector<Index> parcel_;
  std::vector<double> weight_;
};

}  // namespace

Plan::Plan(const Group& ranks, const Routes& routes)
    : group(ranks), tokens(routes.tokens()), choices(routes.choices) {
  Planner(*this, routes).run();
}

}  // namespace shardmesh::moe::detail
