#include "moe/seating.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "shardmesh/comm/collectives.hpp"

namespace shardmesh::moe::detail {
namespace {

/// How many tokens of one group made each choice of each expert, at `choice * experts + expert`.
struct Tally {
  std::vector<Index> total;
  std::vector<Index> before;  ///< On earlier ranks.
};

class Usher {
 public:
  Usher(const Group& group, const Census& census, std::span<const std::int32_t> chosen,
        Index experts, const GateOptions& options)
      : group_(group),
        census_(census),
        chosen_(chosen),
        experts_(experts),
        options_(options),
        own_(census.tokens_of(group.rank())),
        size_(options.group_size > 0 ? std::min(options.group_size, census.starts.back())
                                     : census.starts.back()),
        groups_(own_.empty() ? Range{} : Range{own_.begin / size_, ceil_div(own_.end, size_)}) {}

  Seating run(std::optional<double> capacity_factor, DType dtype) const {
    Seating seating{std::vector<std::uint8_t>(chosen_.size()), std::vector<Index>(own_.size()),
                    OwnedMatrix(dtype, groups_.size(), experts_)};
    const std::vector<Tally> ends = tally_end_groups();
    Tally inner;
    std::vector<double> crowding(experts_);
    for (Index index = groups_.begin; index < groups_.end; ++index) {
      const bool first = index == groups_.begin, last = index + 1 == groups_.end;
      if (!first && !last) count(index, inner);
      const Tally& tally = first ? ends.front() : last ? ends.back() : inner;
      const auto real = static_cast<double>(
          std::accumulate(tally.total.begin(), tally.total.begin() + experts_, Index{0}));
      seat_group(index, tally, capacity(capacity_factor, real), seating);

      const double scale = real > 0 ? 1 / (experts_ * real * real) : 0;
      for (Index e = 0; e < experts_; ++e) crowding[e] = tally.total[e] * scale;
      const Index row = index - groups_.begin;
      kernels::copy(row_major(crowding.data(), 1, experts_),
                    seating.crowding.row_block({row, row + 1}));
      const Range tokens = own_part(index);
      std::fill_n(seating.group_of.begin() + tokens.begin, tokens.size(), row);
      seating.groups_begun += real > 0 && own_.contains(whole(index).begin);
    }
    return seating;
  }

 private:
  Range whole(Index index) const { return {index * size_, (index + 1) * size_}; }
  Range own_part(Index index) const {
    return intersect(whole(index), own_).relative_to(own_.begin);
  }

  double capacity(std::optional<double> factor, double real) const {
    if (!factor) return std::numeric_limits<double>::infinity();
    // A factor such as 1.1 is a hair too large in binary, which must not add a slot.
    const double slots = *factor * options_.choices * real / experts_ * (1 - 1e-14);
    return std::max(std::ceil(slots), static_cast<double>(options_.min_capacity));
  }

  void count(Index index, Tally& tally) const {
    tally.total.assign(options_.choices * experts_, 0);
    tally.before.assign(tally.total.size(), 0);
    const Range tokens = own_part(index);
    for (Index token = tokens.begin; token < tokens.end; ++token) {
      for (int choice = 0; choice < options_.choices; ++choice) {
        const Index expert = chosen_[token * options_.choices + choice];
        if (expert != no_expert) ++tally.total[choice * experts_ + expert];
      }
    }
  }

  /// Only the first and the last group can reach other ranks, and two ranks share at most one.
  std::vector<Tally> tally_end_groups() const {
    Exchange exchange(group_, "moe gate");
    std::vector<Tally> own(std::min<Index>(groups_.size(), 2));
    const auto index_of = [&](std::size_t end) {
      return end == 0 ? groups_.begin : groups_.end - 1;
    };
    for (std::size_t end = 0; end < own.size(); ++end) count(index_of(end), own[end]);

    std::vector<Tally> sums = own;
    for (std::size_t end = 0; end < own.size(); ++end) {
      for (int peer = 0; peer < group_.size(); ++peer) {
        const bool shares = !intersect(whole(index_of(end)), census_.tokens_of(peer)).empty();
        if (peer == group_.rank() || !shares) continue;
        exchange.send(peer, std::span(own[end].total), {.wire = DType::i32});
        // Sums of integers do not depend on the order of arrival.
        exchange.receive(peer, std::span(peer < group_.rank() ? sums[end].before : sums[end].total),
                         {.combine = Combine::sum, .wire = DType::i32});
      }
    }
    exchange.all().wait();
    for (Tally& sum : sums) {
      kernels::combine(std::span(sum.before), std::span(sum.total), Combine::sum);
    }
    return sums;
  }

  void seat_group(Index index, const Tally& tally, double slots, Seating& seating) const {
    const Range tokens = own_part(index);
    std::vector<Index> next = tally.before;
    for (Index expert = 0; expert < experts_; ++expert) {
      for (Index at = expert, earlier = 0; at < std::ssize(next); at += experts_) {
        next[at] += earlier;
        earlier += tally.total[at];
      }
    }
    for (Index token = tokens.begin; token < tokens.end; ++token) {
      for (int choice = 0; choice < options_.choices; ++choice) {
        const Index route = token * options_.choices + choice, expert = chosen_[route];
        if (expert != no_expert) seating.seated[route] = next[choice * experts_ + expert]++ < slots;
      }
    }
  }

  const Group& group_;
  const Census& census_;
  std::span<const std::int32_t> chosen_;
  Index experts_;
  const GateOptions& options_;
  Range own_;     // This rank's tokens.
  Index size_;    // Of a group.
  Range groups_;  // Those with tokens on this rank.
};

}  // namespace

Census::Census(const Group& group, Index tokens, Index real_tokens) {
  const Index own[] = {tokens, real_tokens};
  std::vector<Index> all(2 * group.size());
  all_gather(group, std::span(own), std::span(all));
  for (int rank = 0; rank < group.size(); ++rank) {
    starts.push_back(starts.back() + all[2 * rank]);
    if (rank == group.rank()) real_before = real_total;
    real_total += all[2 * rank + 1];
  }
}

Seating seat(const Group& group, const Census& census, std::span<const std::int32_t> chosen,
             Index experts, const GateOptions& options, std::optional<double> capacity_factor,
             DType dtype) {
  return Usher(group, census, chosen, experts, options).run(capacity_factor, dtype);
}

}  // namespace shardmesh::moe::detail
