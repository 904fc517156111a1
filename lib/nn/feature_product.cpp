#include "nn/feature_product.hpp"

#include <variant>

#include "ops/tiles.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/operation.hpp"

namespace shardmesh::nn {
namespace {

constexpr int feature_dim = 2;

/// The ranks that share the features of some activations. Rows travel between them in runs, each
/// overlapped with the product of another.
class FeatureShares {
 public:
  explicit FeatureShares(const Tensor& activations)
      : peers_(activations, feature_dim),
        distribution_(activations.distribution()),
        rows_(activations.tile().shape[0] * activations.tile().shape[1]) {
    // Each run packs the weight again, which only a network repays.
    constexpr Index most_runs = 4, least_rows = 128;
    const Group group = activations.mesh().group(activations.layout().dims[feature_dim].axes);
    for (int peer = 1; peer < group.size(); ++peer) {
      if (group.node_of(peer) == group.node_of(0)) continue;
      runs_ = std::clamp<Index>(rows_ / least_rows, 1, most_runs);
    }
  }

  bool overlaps() const { return runs_ > 1; }
  Range own() const { return of(peers_.place()); }
  Scratch whole(DType dtype) const { return {dtype, {rows_, distribution_.shape()[feature_dim]}}; }

  /// Fills `all` with every rank's `mine`. Calls `meanwhile`, then `use` as each run is complete.
  void gather(const ConstMatrix& mine, const Matrix& all, FunctionRef<void()> meanwhile,
              FunctionRef<void(Range)> use) const {
    peers_.exchange("all-gather", [&](Exchange& exchange) {
      std::vector<TransferId> complete;
      for (Index index = 0; index < runs_; ++index) {
        std::vector<TransferId> arrivals;
        for (int peer = 0; peer < peers_.size(); ++peer) {
          exchange.send(peer, mine.row_block(run(index)));
          arrivals.push_back(exchange.receive(peer, all.block(run(index), of(peer))));
        }
        complete.push_back(exchange.join(arrivals));
      }
      make_progress();
      if (meanwhile) meanwhile();
      for (Index index = 0; index < runs_; ++index) {
        exchange.done(complete[index]).wait();
        use(run(index));
      }
    });
  }

  /// Sets `mine` to its part of the sum of what every rank's `make` writes for each run of rows.
  /// Calls `meanwhile` once the last is on its way.
  void sum(const Matrix& mine, FunctionRef<void(Range, const Matrix&)> make,
           FunctionRef<void()> meanwhile) const {
    const Scratch terms = whole(mine.dtype);
    peers_.exchange("reduce-scatter", [&](Exchange& exchange) {
      for (Index index = 0; index < runs_; ++index) {
        TransferId last = no_transfer;
        for (int peer = 0; peer < peers_.size(); ++peer) {
          const Combine how = peer == 0 ? Combine::replace : Combine::sum;
          last = exchange.receive(peer, mine.row_block(run(index)), {how, mine.dtype, last});
        }
      }
      for (Index index = 0; index < runs_; ++index) {
        const Matrix made = terms.view.matrix().row_block(run(index));
        make(run(index), made);
        for (int peer = 0; peer < peers_.size(); ++peer) {
          exchange.send(peer, made.col_block(of(peer)));
        }
        make_progress();
      }
      if (meanwhile) meanwhile();
    });
  }

 private:
  Range of(int peer) const { return distribution_.part(feature_dim, peer); }
  Range run(Index index) const { return balanced_part({0, rows_}, runs_, index); }

  Peers peers_;
  Distribution distribution_;
  Index rows_;
  Index runs_ = 1;
};

/// `c = a * b` in the type of `c`, plus `bias` in the columns from `first_biased`.
void multiply(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
              const ConstView& bias = {}, Index first_biased = 0) {
  const auto add_bias = [&](const Matrix& tile, Index /*row*/, Index col) {
    const Range cols =
        intersect({col, col + tile.cols}, {first_biased, first_biased + bias.size()});
    kernels::combine(expanded(bias.part(cols.relative_to(first_biased)), {tile.rows, cols.size()}),
                     tile.col_block(cols.relative_to(col)), Combine::sum);
  };
  kernels::GemmOptions options{.precision = c.dtype};
  if (bias.size() > 0) options.epilogue = add_bias;
  kernels::gemm(a, b, c, options);
}

/// The derivative of either kind of product.
struct Derivation {
  FeatureShares shares;
  Tensor weight;
  bool transposed;
  bool biased;
  /// This rank's tile if the result was summed, and otherwise all the features.
  std::variant<Tensor, Scratch> input;

  template <class Byte>
  BasicMatrix<Byte> oriented(const BasicView<Byte>& tile) const {
    return transposed ? tile.matrix().transposed() : tile.matrix();
  }

  void operator()(Backward& backward) const {
    const Tensor incoming = fit_for_rows(backward.gradient());
    const ConstMatrix gradient = rows_of(incoming.tile());
    const ConstMatrix turned = oriented(weight.tile()).transposed();
    const Tensor outgoing = backward.fresh(0);
    const Matrix x_gradient = rows_of(outgoing.mutable_tile());
    const Backward::Target target = backward.target(1);
    const auto add_to_weight = [&](const ConstMatrix& x, const ConstMatrix& part, Range cols) {
      kernels::gemm(x.transposed(), part, oriented(target.tensor.mutable_tile()).col_block(cols),
                    {.beta = target.has_values ? 1.0 : 0.0, .precision = gradient.dtype});
    };
    if (biased) {
      kernels::reduce(Combine::sum, gradient,
                      reshaped(backward.fresh(2).mutable_tile(), {1, gradient.cols}));
    }

    if (const auto* gathered = std::get_if<Scratch>(&input)) {
      return shares.sum(
          x_gradient,
          [&](Range rows, const Matrix& terms) {
            multiply(gradient.row_block(rows), turned, terms);
          },
          [&] { add_to_weight(gathered->view.matrix(), gradient, {0, gradient.cols}); });
    }
    const ConstMatrix x = rows_of(std::get<Tensor>(input).tile());
    const Scratch storage = shares.whole(gradient.dtype);
    const Matrix all = storage.view.matrix();
    const Range early = shares.overlaps() ? shares.own() : Range{};
    shares.gather(
        gradient, all, [&] { add_to_weight(x, gradient.col_block({0, early.size()}), early); },
        [&](Range rows) { multiply(all.row_block(rows), turned, x_gradient.row_block(rows)); });
    for (const Range cols : {Range{0, early.begin}, Range{early.end, all.cols}}) {
      add_to_weight(x, all.col_block(cols), cols);
    }
  }
};

std::shared_ptr<OperationPlan> plan_for(std::span<const Tensor> operands, const Split& inputs,
                                        Index outputs, const Layout& result) {
  const Tensor& x = operands[0];
  const MeshShape& mesh = x.mesh().shape();
  auto plan = std::make_shared<OperationPlan>();
  plan->inputs = {Distribution(mesh, x.shape(), {result.dims[0], {}, inputs})};
  plan->gradients = plan->inputs;
  plan->results = {Distribution(mesh, {x.shape()[0], x.shape()[1], outputs}, result)};
  for (const Tensor& parameter : operands.subspan(1)) {
    plan->inputs.push_back(parameter.distribution());
    plan->gradients.emplace_back(mesh, parameter.shape(),
                                 Layout(parameter.layout().dims, result.dims[0].axes));
  }
  return plan;
}

}  // namespace

Tensor feature_product(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                       bool transposed, const Layout& result) {
  const int in = transposed ? 1 : 0, out = 1 - in;
  const Split &inputs = weight.layout().dims[in], &outputs = weight.layout().dims[out];
  const Split& features = result.dims[feature_dim];
  const bool gathers = inputs.axes.empty() && outputs == features;
  const bool sums = outputs.axes.empty() && inputs.axes == features.axes;
  if (features.axes.empty() || !(gathers || sums) || x.shape().size() != 3 ||
      x.shape()[feature_dim] != weight.shape()[in]) {
    return linear(x, weight, bias, {.transposed = transposed, .layout = result});
  }

  std::vector<Tensor> operands{x, weight};
  if (bias) operands.push_back(*bias);
  require_floating("linear", operands);
  require_one_mesh("linear", operands);
  Call call("linear", operands,
            plan_for(operands, sums ? inputs : Split(features.axes), weight.shape()[out], result));
  const Tensor input = fit_for_rows(call.input(0)), y = call.result(x.dtype());
  const ConstMatrix from = rows_of(input.tile());
  const Matrix to = rows_of(y.mutable_tile());
  const ConstView added = bias ? call.input(2).tile() : ConstView();
  Derivation derivation{FeatureShares(sums ? y : input), call.input(1), transposed,
                        bias.has_value(), input};
  const FeatureShares& shares = derivation.shares;
  const ConstMatrix factor = derivation.oriented(call.input(1).tile());
  if (sums) {
    const auto make = [&](Range rows, const Matrix& terms) {
      multiply(from.row_block(rows), factor, terms, added, shares.own().begin);
    };
    shares.sum(to, make, {});
  } else {
    const Matrix all = derivation.input.emplace<Scratch>(shares.whole(x.dtype())).view.matrix();
    shares.gather(from, all, {}, [&](Range rows) {
      multiply(all.row_block(rows), factor, to.row_block(rows), added);
    });
  }
  return call.finish(y, std::move(derivation));
}

}  // namespace shardmesh::nn
