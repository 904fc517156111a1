#include "gemm/executor.hpp"

#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/gemm.hpp"

namespace shardmesh::gemm_detail {
namespace {

class Executor {
 public:
  Executor(const Schedule& schedule, const Geometry& geometry, const Group& group,
           const Tiles& tiles, double alpha, double beta)
      : geometry_(geometry),
        tiles_(tiles),
        alpha_(alpha),
        beta_(beta),
        buffers_(schedule.buffer_bytes.begin(), schedule.buffer_bytes.end()),
        exchanges_{open(group), open(group), open(group)} {
    transfers_.reserve(schedule.steps.size());
  }

  void run(const Step& step) {
    transfers_.emplace_back();
    std::visit(*this, step);
  }

  void finish() {
    for (const Exchange& exchange : exchanges_) exchange.all().wait();
  }

  void operator()(const Send& send) {
    const Operand operand = send.from.operand;
    std::vector<TransferId> after;
    after.reserve(send.after.size());
    for (const StepId step : send.after) after.push_back(transfers_[step].id);
    Exchange& exchange = exchanges_[operand];
    transfers_.back() = {operand, exchange.send(send.peer, view(send.from),
                                                {.wire = geometry_.panel_type(operand),
                                                 .after = exchange.join(after)})};
  }

  void operator()(const Receive& receive) {
    const Operand operand = receive.to.operand;
    transfers_.back() = {operand, exchanges_[operand].receive(receive.peer, view(receive.to))};
  }

  void operator()(const Wait& wait) {
    const auto [operand, id] = transfers_[wait.transfer];
    exchanges_[operand].done(id).wait();
  }

  void operator()(const Product& product) {
    make_progress();
    kernels::gemm(
        factor(product.a), factor(product.b), block(product.c),
        {.alpha = alpha_, .beta = weight(product.keep), .precision = geometry_.precision()});
  }

  void operator()(const Copy& copy) {
    make_progress();
    kernels::axpby(1, view(copy.from), weight(copy.keep), view(copy.to));
  }

 private:
  struct Posted {
    Operand operand = A;
    TransferId id = no_transfer;
  };

  Exchange open(const Group& group) const {
    const auto identity = geometry_.stored(A).hash() + 3 * geometry_.stored(B).hash() +
                          5 * geometry_.stored(C).hash();
    return {group,
            "gemm",
            {geometry_.size(M), geometry_.size(N), geometry_.size(K),
             static_cast<Index>(geometry_.precision()), static_cast<Index>(identity >> 48)}};
  }

  double weight(Keep keep) const { return keep == Keep::beta ? beta_ : keep == Keep::all ? 1 : 0; }

  /// The place's first runs. Schedules never write to the tiles of A and B.
  Matrix block(const Place& place) const {
    Matrix whole = tiles_.c;
    if (place.buffer != Place::in_tile) {
      const DType dtype = geometry_.panel_type(place.operand);
      whole = {buffers_[place.buffer].data() + place.offset * size_of(dtype),
               dtype,
               0,
               0,
               place.width,
               1};
    } else if (place.operand != C) {
      const ConstMatrix& tile = place.operand == A ? tiles_.a : tiles_.b;
      whole = {
          const_cast<std::byte*>(tile.data), tile.dtype, 0, 0, tile.row_stride, tile.col_stride};
    }
    return whole.block({place.rows.begin, place.rows.begin + place.rows.length},
                       {place.cols.begin, place.cols.begin + place.cols.length});
  }

  View view(const Place& place) const {
    const Matrix first = block(place);
    return {first.data,
            first.dtype,
            {place.rows.repeats, first.rows, place.cols.repeats, first.cols},
            {place.rows.stride * first.row_stride, first.row_stride,
             place.cols.stride * first.col_stride, first.col_stride}};
  }

  Matrix factor(const Place& place) const {
    return geometry_.transposed(place.operand) ? block(place).transposed() : block(place);
  }

  const Geometry& geometry_;
  const Tiles& tiles_;
  double alpha_, beta_;
  std::vector<Buffer> buffers_;
  std::array<Exchange, 3> exchanges_;
  std::vector<Posted> transfers_;  // One entry for each step so far.
};

}  // namespace

void execute(const Schedule& schedule, const Geometry& geometry, const Group& group,
             const Tiles& tiles, double alpha, double beta) {
  Executor executor(schedule, geometry, group, tiles, alpha, beta);
  for (const Step& step : schedule.steps) executor.run(step);
  executor.finish();
}

}  // namespace shardmesh::gemm_detail
