// The operations that take indices.

#include "core/fail.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/kernels/cross_entropy.hpp"
#include "shardmesh/kernels/embedding.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"

namespace shardmesh {
namespace {

void require_types(std::string_view name, const Tensor& values, const Tensor& indices) {
  if (is_floating(values.dtype()) && !is_floating(indices.dtype())) return;
  refuse(name, {values, indices}, "it takes floating-point values and integer indices");
}

void report_range(const Call& call, std::optional<Index> index, Index size) {
  std::optional<std::string> fault;
  if (index) fault = fmt::format("index {} is outside the range 0:{}", *index, size);
  call.report_fault(std::move(fault));
}

Tensor fit_for_list(const Tensor& tensor) { return fit_for(tensor, {tensor.tile().size()}); }

template <class Byte>
BasicView<Byte> list_of(const BasicView<Byte>& view) {
  return reshaped(view, {view.size()});
}

/// The loss of each row, and how many rows count.
std::vector<Tensor> row_losses(const Tensor& logits, const Tensor& targets,
                               const CrossEntropyOptions& options) {
  const std::string letters = dim_letters(targets.shape().size());
  Call call({.name = "cross_entropy",
             .signature = letters + "v," + letters + "->" + letters + ",",
             .combined = "v"},
            {logits, targets});
  const Tensor scores = fit_for_rows(call.input(0)), wanted = fit_for_list(call.input(1));
  const ConstMatrix rows = rows_of(scores.tile());
  const kernels::CrossEntropy loss{list_of(wanted.tile()), logits.shape().back(),
                                   scores.box().origin.back(), options.ignored, options.smoothing};
  const Peers peers(scores, -1);
  const Scratch own(DType::f64, {2 * rows.rows}), log_sums(DType::f64, {rows.rows});
  const std::optional<Index> stray = kernels::cross_entropy_partials(loss, rows, own.as<double>());
  Scratch partials = own;
  if (peers.size() > 1) {
    partials = Scratch(DType::f64, {peers.size() * own.view.size()});
    peers.all_gather(own.view, partials.view);
  }
  report_range(call, stray, loss.classes);

  const Tensor losses = call.result(accumulator_of(logits.dtype()));
  const Tensor count = call.result(DType::i64, 1);
  kernels::fill(count.mutable_tile(),
                kernels::cross_entropy_losses(loss, partials.as<double>(), log_sums.as<double>(),
                                              list_of(losses.mutable_tile())));
  return call.finish_all({losses, count}, [scores, wanted, loss, log_sums](Backward& backward) {
    // Logits are the largest tensor of a language model, and nothing needs them after this.
    const Tensor term = backward.fresh_or(0, scores);
    kernels::cross_entropy_backward(loss, rows_of(scores.tile()), log_sums.as<double>(),
                                    list_of(fit_for_list(backward.gradient()).tile()), 1,
                                    rows_of(term.mutable_tile()));
  });
}

}  // namespace

Tensor embedding(const Tensor& table, const Tensor& indices, std::optional<DType> dtype) {
  require_types("embedding", table, indices);
  const std::string letters = dim_letters(indices.shape().size());
  Call call({.name = "embedding",
             .signature = "vm," + letters + "->" + letters + "m",
             .linearity = Linearity::each,
             .linear_operands = 1},
            {table, indices});
  const Tensor &held = call.input(0), &named = call.input(1);
  const Tensor y = call.result(dtype.value_or(table.dtype()));
  const kernels::Lookup lookup{named.tile(), table.shape()[0], held.box().origin[0]};
  report_range(call, kernels::embed(lookup, held.tile().matrix(), rows_of(y.mutable_tile())),
               lookup.table_rows);
  return call.finish(y, [named, lookup](Backward& backward) {
    const auto [term, has_values] = backward.target(0);
    if (!has_values) kernels::fill(term.mutable_tile(), 0);
    kernels::embed_backward(lookup, rows_of(fit_for_rows(backward.gradient()).tile()),
                            term.mutable_tile().matrix());
  });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  require_types("cross_entropy", logits, targets);
  if (!(options.smoothing >= 0 && options.smoothing <= 1)) {
    refuse("cross_entropy", {logits, targets}, "the smoothing must lie between 0 and 1");
  }
  const std::vector<Tensor> rows = row_losses(logits, targets, options);
  if (options.reduction == LossReduction::none) return rows[0];
  const Tensor total = sum(rows[0]);
  return options.reduction == LossReduction::sum ? total : total / maximum(rows[1], 1);
}

}  // namespace shardmesh
