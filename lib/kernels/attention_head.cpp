#include "kernels/attention_head.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "kernels/staging.hpp"
#include "kernels/tile_product.hpp"

namespace shardmesh::kernels {

void require_consistent(const Attention& attention, const ConstView& output,
                        const ConstView& log_sums) {
  constexpr std::string_view name = "attention";
  const Shape &q = attention.queries.shape, &k = attention.keys.shape, &v = attention.values.shape;
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || q[3] == 0) {
    fail("{}: queries {}, keys {} and values {} must each be [batch, heads, positions, depth]",
         name, to_string(q), to_string(k), to_string(v));
  }
  require_shape(name, "the keys", k, {q[0], q[1], k[2], q[3]});
  require_shape(name, "the values", v, {q[0], q[1], k[2], v[3]});
  require_shape(name, "the output", output.shape, {q[0], q[1], q[2], v[3]});
  if (log_sums.size() != 0) require_shape(name, "the log sums", log_sums.shape, {q[0], q[1], q[2]});
  if (attention.key_mask.size() != 0) {
    require_shape(name, "the key mask", attention.key_mask.shape, {q[0], k[2]});
  }
  for (const auto* view : {&attention.queries, &attention.keys, &attention.values, &output}) {
    require_floating(name, view->dtype);
  }
}

AttentionHead::AttentionHead(const Attention& attention, Index index)
    : sequence_(index / attention.queries.shape[1]),
      head_(index % attention.queries.shape[1]),
      queries(of(attention.queries)),
      keys(of(attention.keys)),
      values(of(attention.values)),
      precision(tile_precision(queries.dtype)),
      lane(accumulator_of(precision)),
      scale(attention.scale.value_or(1 / std::sqrt(static_cast<double>(queries.cols)))),
      offset(attention.causal ? attention.query_offset : keys.rows),
      key_end_(keys.rows),
      bias_(round_up(keys.rows, strip_cols) * size_of(lane)) {
  const ConstView& mask = attention.key_mask;
  const auto write_bias = [&]<class Lane>(std::span<Lane> bias) {
    std::fill(bias.begin(), bias.begin() + keys.rows, 0);
    std::fill(bias.begin() + keys.rows, bias.end(), -INFINITY);
    if (mask.size() == 0) return;
    key_end_ = 0;
    for (Index key = 0; key < keys.rows; ++key) {
      if (read_element(mask.matrix().at(sequence_, key), mask.dtype) == 0) {
        bias[key] = -INFINITY;
      } else {
        key_end_ = key + 1;
      }
    }
  };
  lane == DType::f64 ? write_bias(bias_.as<double>()) : write_bias(bias_.as<float>());
}

}  // namespace shardmesh::kernels
