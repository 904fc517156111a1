#include "core/fail.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/kernels/scan.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "tensor/move.hpp"

namespace shardmesh {
namespace {

Tensor dense(const Tensor& tensor) { return tensor.tile().contiguous() ? tensor : copy_of(tensor); }

void accumulate(const Tensor& x, const Tensor& y, int dim, bool reverse) {
  Shape shape{1, 1, 1};
  for (int d = 0; d < x.shape().size(); ++d) shape[(d >= dim) + (d > dim)] *= x.tile().shape[d];
  const Tensor source = dense(x);
  const ConstView from = reshaped(source.tile(), shape);
  const Scratch sums(kernels::running_type(x.dtype()), {shape[0], 1, shape[2]});
  const Peers peers(x, dim);
  if (peers.size() == 1) {
    kernels::fill(sums.view, 0);
  } else {
    const Scratch totals(sums.view.dtype, {peers.size(), sums.view.size()});
    kernels::reduce(Combine::sum, from, sums.view);
    peers.all_gather(sums.view, totals.view);
    const Range earlier =
        reverse ? Range{peers.place() + 1, peers.size()} : Range{0, peers.place()};
    kernels::reduce(Combine::sum, narrowed(totals.view, 0, earlier),
                    reshaped(sums.view, {1, sums.view.size()}));
  }
  kernels::running_sums(from, reshaped(y.mutable_tile(), shape), sums.view, reverse);
}

/// `top_k` of rows whose columns are split: the greatest of each part's greatest.
void choose_among_parts(const Tensor& x, const Matrix& values, const Matrix& indices) {
  const int last = x.shape().size() - 1;
  const Peers peers(x, last);
  std::vector<Range> columns;
  for (int part = 0; part < peers.size(); ++part) {
    const Index begin = columns.empty() ? 0 : columns.back().end;
    columns.push_back(
        {begin, begin + std::min(values.cols, x.distribution().part(last, part).size())});
  }
  const Shape shape{values.rows, columns.back().end};
  const Scratch finalists(x.dtype(), shape), sources(DType::i64, shape);
  const auto block = [&](const Scratch& all, int part) {
    return all.view.matrix().col_block(columns[part]);
  };
  kernels::greatest_in_rows(rows_of(x.tile()), block(finalists, peers.place()),
                            block(sources, peers.place()));
  const Index origin[] = {x.box().origin[last]};
  const View own_sources = block(sources, peers.place());
  kernels::combine(expanded(ConstView(std::span(origin)), own_sources.shape), own_sources,
                   Combine::sum);
  peers.exchange("all-gather", [&](Exchange& exchange) {
    for (int peer = 0; peer < peers.size(); ++peer) {
      if (peer == peers.place()) continue;
      for (const Scratch* all : {&finalists, &sources}) {
        exchange.send(peer, block(*all, peers.place()));
        exchange.receive(peer, block(*all, peer));
      }
    }
  });
  kernels::greatest_in_rows(finalists.view.matrix(), values, indices);
  for (Index row = 0; row < indices.rows; ++row) {
    for (Index place = 0; place < indices.cols; ++place) {
      Index& index = *indices.at<Index>(row, place);
      index = *sources.view.matrix().at<Index>(row, index);
    }
  }
}

void scatter_to_rows(const ConstMatrix& values, const ConstMatrix& indices, Range held,
                     const Matrix& rows) {
  kernels::fill(rows, 0);
  with_element_type(rows.dtype, [&]<class T>(T) {
    for (Index row = 0; row < indices.rows; ++row) {
      for (Index place = 0; place < indices.cols; ++place) {
        const Index index = *indices.at<Index>(row, place);
        if (held.contains(index)) *rows.at<T>(row, index - held.begin) = *values.at<T>(row, place);
      }
    }
  });
}

}  // namespace

Tensor cumsum(const Tensor& x, int dim) {
  dim = dim_index("cumsum", x, dim);
  const Tensor terms = is_floating(x.dtype()) ? x : cast(x, DType::i64);
  Call call(elementwise_rule("cumsum", x, Linearity::each), {terms});
  const Tensor y = call.result(terms.dtype());
  accumulate(call.input(), y, dim, false);
  return call.finish(y, [dim](Backward& backward) {
    accumulate(backward.gradient(), backward.fresh(0), dim, true);
  });
}

TopValues top_k(const Tensor& x, Index k, int dim) {
  dim = dim_index("top_k", x, dim);
  if (k < 0 || k > x.shape()[dim])
    refuse("top_k", {x}, fmt::format("dimension {} has not {} elements to choose", dim, k));
  const int last = x.shape().size() - 1;
  if (dim != last) {
    const TopValues top = top_k(transpose(x, dim, last), k, last);
    return {transpose(top.values, dim, last), transpose(top.indices, dim, last)};
  }
  Shape shape = x.shape();
  shape[last] = k;
  const std::string rows = dim_letters(last);
  Call call({.name = "top_k",
             .signature = rows + "v->" + rows + "_",
             .combined = "v",
             .result_shape = shape},
            {x});
  const Tensor input = dense(call.input());
  const Tensor values = call.result(x.dtype()), indices = call.result(DType::i64);
  if (input.distribution().parts(last) > 1) {
    choose_among_parts(input, rows_of(values.mutable_tile()), rows_of(indices.mutable_tile()));
  } else {
    kernels::greatest_in_rows(rows_of(input.tile()), rows_of(values.mutable_tile()),
                              rows_of(indices.mutable_tile()));
  }
  const auto derivative = [indices, held = input.box()[last]](Backward& backward) {
    scatter_to_rows(rows_of(fit_for_rows(backward.gradient()).tile()), rows_of(indices.tile()),
                    held, rows_of(backward.fresh(0).mutable_tile()));
  };
  return {call.finish(values, derivative), call.finish(indices)};
}

}  // namespace shardmesh
