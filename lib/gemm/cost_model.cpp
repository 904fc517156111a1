#include "gemm/cost_model.hpp"

#include <numeric>
#include <set>

#include "shardmesh/kernels/gemm.hpp"

namespace shardmesh::gemm_detail {
namespace {

constexpr double seconds_per_step = 0.5e-6;
constexpr double seconds_per_message = 4e-6;
// What the exchange engine keeps posted, beyond two messages for each stream.
constexpr Index engine_window_bytes = Index{1} << 20;

class Timeline {
 public:
  Timeline(const Schedule& schedule, const Geometry& geometry, const Cluster& cluster, int rank)
      : schedule_(schedule),
        geometry_(geometry),
        cluster_(cluster),
        profile_(cluster.profile),
        rank_(rank) {}

  GemmCost run() {
    for (const Step& step : schedule_.steps) {
      work(seconds_per_step);
      times_.push_back({.posted = now_});
      std::visit(*this, step);
    }
    const Index buffers = std::reduce(schedule_.buffer_bytes.begin(), schedule_.buffer_bytes.end());
    const Index staging =
        std::min(bytes_sent_ + bytes_received_,
                 engine_window_bytes + 2 * profile_.chunk_bytes * std::ssize(streams_));
    return {std::max(now_, outgoing_free_), busy_, bytes_sent_, buffers + scratch_ + staging};
  }

  void operator()(const Send& send) {
    double start = now_;
    for (const StepId step : send.after) start = std::max(start, arrival(step));
    bytes_sent_ += bytes_of(send.from);
    charge_core(send.peer, send.from, true);
    // A send is done once it is staged, so only the link remembers it.
    if (is_remote(send.peer)) {
      outgoing_free_ =
          std::max(outgoing_free_, start) + bytes_of(send.from) / profile_.network.bandwidth;
    }
    times_.back().done = is_remote(send.peer) ? outgoing_free_ : start;
  }

  void operator()(const Receive& receive) {
    bytes_received_ += bytes_of(receive.to);
    charge_core(receive.peer, receive.to, false);
  }

  void operator()(const Wait& wait) { now_ = std::max(now_, arrival(wait.transfer)); }

  void operator()(const Product& product) {
    const Index m = product.c.rows.size(), n = product.c.cols.size(), k = product.a.size() / m;
    const DType precision = geometry_.precision();
    const double flops =
        2.0 * round_up(m, 4) * round_up(n, 16) * round_up(k, 64 / size_of(precision));
    const double bytes = kernels::gemm_traffic_bytes(m, n, k, precision, is_dense_left(product.a),
                                                     product.keep == Keep::all);
    work((flops / profile_.core_flops[static_cast<int>(precision)] +
          bytes / profile_.memory_bandwidth) /
         profile_.threads);
    const DType output =
        product.c.buffer == Place::in_tile ? geometry_.dtype(C) : geometry_.panel_type(C);
    scratch_ = std::max(scratch_,
                        kernels::gemm_scratch_bytes(m, n, k, precision, output, profile_.threads));
  }

  void operator()(const Copy& copy) {
    work((copy.keep == Keep::all ? 1.3 : 1) * bytes_of(copy.to) / profile_.memory_bandwidth);
  }

 private:
  struct Times {
    double posted = 0;
    std::optional<double> done;
  };

  void work(double seconds) {
    now_ += seconds;
    busy_ += seconds;
  }

  /// Tiles are taken to be dense and row-major, as the library's own are.
  bool is_dense_left(const Place& a) const {
    const bool in_tile = a.buffer == Place::in_tile;
    return !geometry_.transposed(A) &&
           (in_tile ? geometry_.dtype(A) : geometry_.panel_type(A)) == geometry_.precision() &&
           a.cols.size() == (in_tile ? geometry_.range(A, K, rank_).size() : a.width);
  }

  bool is_remote(int peer) const { return cluster_.nodes[peer] != cluster_.nodes[rank_]; }
  Index bytes_of(const Place& place) const {
    return place.size() * size_of(geometry_.panel_type(place.operand));
  }

  void charge_core(int peer, const Place& place, bool sending) {
    work(bytes_of(place) / (is_remote(peer) ? profile_.network : profile_.node).cpu_bandwidth);
    if (is_remote(peer)) work(seconds_per_message);
    streams_.emplace(peer, place.operand, sending);
  }

  /// When a transfer is done. Receives take the link in the order in which they are asked for.
  double arrival(StepId step) {
    std::optional<double>& done = times_[step].done;
    if (done) return *done;
    const auto& receive = std::get<Receive>(schedule_.steps[step]);
    const StepId sent_at = std::max(step, receive.sent_at);
    const LinkProfile& link = is_remote(receive.peer) ? profile_.network : profile_.node;
    const double wire = bytes_of(receive.to) / link.bandwidth;
    double end = times_[sent_at].posted + wire * receive.hops;
    if (is_remote(receive.peer)) end = incoming_free_ = std::max(end, incoming_free_ + wire);
    return *(done = end + link.latency * receive.hops);
  }

  const Schedule& schedule_;
  const Geometry& geometry_;
  const Cluster& cluster_;
  const MachineProfile& profile_;
  int rank_;
  double now_ = 0, busy_ = 0, outgoing_free_ = 0, incoming_free_ = 0;
  std::vector<Times> times_;
  Index bytes_sent_ = 0, bytes_received_ = 0, scratch_ = 0;
  std::set<std::tuple<int, Operand, bool>> streams_;
};

}  // namespace

GemmCost price(const Schedule& schedule, const Geometry& geometry, const Cluster& cluster,
               int rank) {
  return Timeline(schedule, geometry, cluster, rank).run();
}

}  // namespace shardmesh::gemm_detail
