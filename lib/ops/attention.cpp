#include "shardmesh/kernels/attention.hpp"

#include <algorithm>

#include "ops/tiles.hpp"
#include "shardmesh/ops/layers.hpp"

namespace shardmesh {
namespace {

/// The kernel has the heads before the positions.
template <class Byte>
BasicView<Byte> by_head(const BasicView<Byte>& view) {
  constexpr int order[] = {0, 2, 1, 3};
  return permuted(view, order);
}

}  // namespace

Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  std::vector<Tensor> operands{queries, keys, values};
  require_floating("attention", operands);
  if (options.key_mask) operands.push_back(options.key_mask->with_history({}));
  Call call({.name = "attention",
             .signature = options.key_mask ? "bqhd,bkhd,bkhe,bk->bqhe" : "bqhd,bkhd,bkhe->bqhe",
             .whole = "kde"},
            operands);
  if (queries.shape()[3] == 0) refuse("attention", operands, "the depth must be 1 or more");
  for (int index = 0; Tensor & operand : operands) operand = call.input(index++);

  // Past these bounds every query sees no key, or all of them.
  const Index query_count = queries.shape()[1], key_count = keys.shape()[1];
  const Index offset =
      std::clamp(options.query_offset.value_or(key_count - query_count), -query_count, key_count);
  kernels::Attention problem{by_head(operands[0].tile()),
                             by_head(operands[1].tile()),
                             by_head(operands[2].tile()),
                             options.scale,
                             options.causal,
                             offset + operands[0].box().origin[1]};
  if (options.key_mask) problem.key_mask = operands[3].tile();
  const Tensor y = call.result(queries.dtype());
  const Shape& local = problem.queries.shape;
  const Scratch log_sums(accumulator_of(y.dtype()), {local[0], local[1], local[2]});
  kernels::attend(problem, by_head(y.mutable_tile()), log_sums.view);
  return call.finish(y, [operands, problem, y, log_sums](Backward& backward) {
    const Tensor to[] = {backward.fresh(0), backward.fresh(1), backward.fresh(2)};
    kernels::attend_backward(problem, by_head(y.tile()), log_sums.view,
                             by_head(backward.gradient().tile()),
                             {by_head(to[0].mutable_tile()), by_head(to[1].mutable_tile()),
                              by_head(to[2].mutable_tile())});
  });
}

}  // namespace shardmesh
