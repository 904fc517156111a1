#include "comm/all_reduce.hpp"

#include <bit>
#include <deque>

#include "comm/call_checks.hpp"
#include "comm/parts.hpp"
#include "comm/reduction_tree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/buffer.hpp"

namespace shardmesh {
namespace detail {
namespace {

constexpr Index granule = 16;

/// Whether the number of steps matters more than the bytes.
bool is_short(const Group& group, Index bytes) {
  if (bytes <= Index{2} << 10) return true;
  // Doubling costs two ranks no extra bytes, only a copy, which a network hides.
  if (group.size() == 2 && !group.shares_memory_with(1 - group.rank()))
    return bytes <= Index{256} << 10;
  if (bytes > Index{16} << 10) return false;
  // It would have every rank of a node send all its values over the network.
  const int nodes = node_count(group);
  return nodes == 1 || nodes == group.size();
}

/// Recursive doubling, after the ranks beyond a power of two have handed in their values.
Request reduce_short(Exchange& exchange, View values, Combine how, double scale) {
  const int rank = exchange.group().rank(), size = exchange.group().size();
  const int paired = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= paired) {
    exchange.receive(rank - paired, values, {.after = exchange.send(rank - paired, values)});
    co_await exchange.all();
    co_return;
  }
  const bool has_guest = rank + paired < size;
  if (has_guest) {
    exchange.receive(rank + paired, values, {.combine = how});
    co_await exchange.all();
  }
  const Buffer buffer(values.bytes());
  View own = values, other(buffer.data(), values.dtype, values.size());
  for (int bit = 1; bit < paired; bit *= 2) {
    exchange.send(rank ^ bit, own);
    exchange.receive(rank ^ bit, other);
    co_await exchange.all();
    // Both ranks put the operands in one order, so that even their NaNs agree.
    if ((rank & bit) != 0) std::swap(own, other);
    kernels::combine(other, own, how);
  }
  kernels::scale(own, scale);
  if (own.data != values.data) kernels::copy(own, values);
  if (has_guest) {
    exchange.send(rank + paired, values);
    co_await exchange.all();
  }
}

/// A long reduction, as a pipeline of segments. A segment has one piece of each rank's part, which
/// that rank sums and hands back while it is still in cache.
class Pipeline {
 public:
  Pipeline(ReductionChannels& channels, const View& values, const Reduction& reduction)
      : up_(channels.up),
        down_(channels.down),
        group_(up_.group()),
        tree_(group_),
        values_(values),
        reduction_(reduction),
        wire_(reduction.wire.value_or(values.dtype)),
        gathers_(reduction.scatter.empty()),
        parts_(gathers_ ? balanced_parts(values.size(), group_.size()) : reduction.scatter) {
    // On the network a piece is whole messages; on a node, one record of the ring.
    const bool one_node = node_count(group_) == 1;
    const Index piece_bytes = one_node ? Index{120} << 10 : 2 * group_.profile().chunk_bytes;
    piece_size_ = std::max(granule, piece_bytes / size_of(wire_) / granule * granule);
    for (const Range part : parts_)
      segments_ = std::max(segments_, ceil_div(part.size(), piece_size_));
    // A network needs enough in flight to cover its round trip; a node does best with little.
    lead_ = one_node ? 2 : std::max(2, 64 / group_.size());
  }

  Request run() {
    std::deque<Segment> open;
    for (Index next = 0; next < segments_ || !open.empty();) {
      for (; next < segments_ && std::ssize(open) <= lead_; ++next) open.push_back(begin(next));
      co_await up_.done(open.front().summed);
      finish(open.front());
      open.pop_front();
    }
    co_await up_.all();
    co_await down_.all();
  }

 private:
  struct Segment {
    Index index = 0;
    View own_sum;
    TransferId summed = no_transfer;   ///< Nothing on the way up needs `wide_sums` after it.
    std::vector<TransferId> arrivals;  ///< Of each owner's result.
    std::vector<Buffer> wide_sums;
  };

  View piece(Index segment, int owner) const {
    const Index begin = parts_[owner].begin + segment * piece_size_;
    return values_.part(intersect(parts_[owner], {begin, begin + piece_size_}));
  }

  /// Where a piece is summed: in place, unless that would round each step.
  static View place_for_sum(Segment& segment, const View& piece) {
    const DType wide = accumulator_of(piece.dtype);
    if (wide == piece.dtype) return piece;
    const View sum(segment.wide_sums.emplace_back(piece.size() * size_of(wide)).data(), wide,
                   piece.size());
    kernels::copy(piece, sum);
    return sum;
  }

  Segment begin(Index index) {
    Segment segment{.index = index};
    std::vector<TransferId> last_uses;
    for (int owner = 0; owner < group_.size(); ++owner) {
      const View values = piece(index, owner);
      const auto children = tree_.children(owner);
      const View sum = children.empty() ? values : place_for_sum(segment, values);
      TransferId last = no_transfer, arrival = no_transfer;
      for (const int child : children)
        last = up_.receive(child, sum, {reduction_.how, wire_, last});
      if (owner == group_.rank()) {
        segment.own_sum = sum;
      } else {
        last = up_.send(tree_.parent(owner), sum, {.wire = wire_, .after = last});
        if (gathers_) arrival = down_.receive(tree_.parent(owner), values, {.wire = wire_});
      }
      if (!children.empty()) last_uses.push_back(last);
      segment.arrivals.push_back(arrival);
    }
    segment.summed = up_.join(last_uses);
    return segment;
  }

  void finish(const Segment& segment) {
    const View result = piece(segment.index, group_.rank());
    kernels::scale(segment.own_sum, reduction_.scale);
    if (gathers_ && wire_ != result.dtype) {
      // The owner must end with the bits that the others get.
      const Buffer buffer(result.size() * size_of(wire_));
      const View rounded(buffer.data(), wire_, result.size());
      kernels::copy(segment.own_sum, rounded);
      kernels::copy(rounded, result);
    } else if (segment.own_sum.data != result.data) {
      kernels::copy(segment.own_sum, result);
    }
    for (int owner = 0; gathers_ && owner < group_.size(); ++owner) {
      for (const int child : tree_.children(owner)) {
        down_.send(child, piece(segment.index, owner),
                   {.wire = wire_, .after = segment.arrivals[owner]});
      }
    }
  }

  Exchange& up_;
  Exchange& down_;
  const Group& group_;
  const ReductionTree tree_;
  const View values_;
  const Reduction& reduction_;
  const DType wire_;
  const bool gathers_;
  const std::vector<Range> parts_;
  Index piece_size_ = 0;
  Index segments_ = 0;
  Index lead_ = 0;
};

}  // namespace

std::vector<Range> balanced_parts(Index total, int ranks) {
  std::vector<Range> parts(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    parts[rank] = balanced_part({0, total}, ranks, rank, granule);
  return parts;
}

Request reduce(ReductionChannels& channels, View values, Reduction reduction) {
  const Group& group = channels.up.group();
  const DType wire = reduction.wire.value_or(values.dtype);
  // Doubling would round a narrow sum at every step.
  const bool sums_on_wire = wire == values.dtype && wire == accumulator_of(wire);
  if (group.size() == 1) {
    kernels::scale(values, reduction.scale);
  } else if (sums_on_wire && reduction.scatter.empty() && is_short(group, values.bytes())) {
    co_await reduce_short(channels.up, values, reduction.how, reduction.scale);
  } else {
    Pipeline pipeline(channels, values, reduction);
    co_await pipeline.run();
  }
}

}  // namespace detail

Request start_all_reduce(Group group, View values, Combine how) {
  detail::check_arguments(group, "all_reduce",
                          [&] { values = detail::flat("all_reduce", values); });
  const auto type = static_cast<Index>(values.dtype), kind = static_cast<Index>(how);
  detail::ReductionChannels channels(group, "all_reduce", {values.size(), type, kind});
  const detail::Reduction reduction{.how = how};
  co_await detail::reduce(channels, values, reduction);
}

}  // namespace shardmesh
