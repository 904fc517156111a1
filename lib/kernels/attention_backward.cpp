#include <cmath>

#include "kernels/attention_head.hpp"
#include "kernels/attention_rows.hpp"
#include "kernels/staging.hpp"
#include "kernels/tile_product.hpp"

// Tiles of scores have a row for each key here. That makes them the left factors of the gradients
// of both keys and values, and leaves no sum to be taken across lanes.
namespace shardmesh::kernels {
namespace {

constexpr Index block_queries = 256, tile_keys = 64;

/// The backward pass of one head, a block of queries at a time.
class HeadBackward {
 public:
  explicit HeadBackward(const AttentionHead& head)
      : head_(head),
        width_(std::min(block_queries, padded_depth(head.queries.rows, head.precision))),
        key_sums_(head.lane, padded_depth(head.keys.rows, head.precision), head.keys.cols),
        value_sums_(head.lane, padded_depth(head.keys.rows, head.precision), head.values.cols),
        query_sums_(head.lane, width_, head.queries.cols),
        queries_(head.precision, width_, head.queries.cols),
        turned_queries_(head.precision, head.queries.cols, width_),
        incoming_(head.precision, width_, head.values.cols),
        turned_incoming_(head.precision, head.values.cols, width_),
        keys_(head.precision, tile_keys, head.keys.cols),
        factor_room_(head.precision, tile_keys, std::max(head.keys.cols, head.values.cols)),
        turned_room_(head.precision, width_, tile_keys),
        query_facts_(2 * width_ * size_of(head.lane)),
        scores_(2 * tile_keys * width_ * size_of(head.lane)),
        weights_(2 * tile_keys * width_ * size_of(head.precision)) {
    key_sums_.clear();
    value_sums_.clear();
  }

  /// The matrices are those of the queries in `block`.
  void add_block(Range block, const ConstMatrix& output, const ConstMatrix& log_sums,
                 const ConstMatrix& output_gradient, const Matrix& query_gradient) {
    queries_.pack(head_.queries.row_block(block));
    turned_queries_.pack(head_.queries.row_block(block).transposed());
    incoming_.pack(output_gradient);
    turned_incoming_.pack(output_gradient.transposed());
    // Queries that only pad the block get weights of 0.
    fill(facts().row_block({0, 1}), INFINITY);
    fill(facts().row_block({1, 2}), 0);
    update_matrix(log_sums, facts().block({0, 1}, {0, block.size()}));
    row_dots(StagedInput(output, head_.lane), StagedInput(output_gradient, head_.lane),
             facts().at(1, 0));
    query_sums_.clear();
    const Index key_end = head_.keys_seen_before(block.end);
    for (Index key = 0; key < key_end; key += tile_keys) {
      add_tile(block, {key, std::min(head_.keys.rows, key + tile_keys)});
      make_progress();
    }
    query_sums_.write(head_.scale, query_gradient);
  }

  void finish(const Matrix& key_gradient, const Matrix& value_gradient) const {
    key_sums_.write(head_.scale, key_gradient);
    value_sums_.write(1, value_gradient);
  }

 private:
  /// Each query's log sum, and under it its output times that output's gradient.
  Matrix facts() const { return query_facts_.matrix(head_.lane, 2, width_); }

  void add_tile(Range block, Range tile) {
    const Index first_seer = tile.begin - head_.offset - block.begin;
    const Index skipped = std::max<Index>(first_seer, 0) / strip_cols * strip_cols;
    const Index rows = padded_depth(tile.size(), head_.precision);
    const Index cols = padded_depth(block.size(), head_.precision) - skipped;
    const Matrix wide = scores_.matrix(head_.lane, 2 * rows, cols);
    const Matrix narrow = weights_.matrix(head_.precision, 2 * rows, cols);
    const Range upper{0, rows}, lower{rows, 2 * rows};
    const TransposedTiles tiles{wide.row_block(upper), wide.row_block(lower),
                                narrow.row_block(upper), narrow.row_block(lower)};

    turned_incoming_.multiply(factor_room_.pack(head_.values.row_block(tile), rows), skipped,
                              wide.row_block(lower));
    turned_queries_.multiply(factor_room_.pack(head_.keys.row_block(tile), rows), skipped,
                             wide.row_block(upper));
    keys_.pack(head_.keys.row_block(tile));
    weigh_scores_backward(tiles, head_.scale, head_.bias(tile.begin), first_seer - skipped,
                          facts().at(0, skipped), facts().at(1, skipped));
    incoming_.multiply_add(tiles.weights, skipped, value_sums_, tile.begin);
    queries_.multiply_add(tiles.score_gradients, skipped, key_sums_, tile.begin);
    keys_.multiply_add(turned_room_.pack(tiles.score_gradients.transposed(), cols), 0, query_sums_,
                       skipped);
  }

  const AttentionHead& head_;
  Index width_;
  StripSums key_sums_, value_sums_, query_sums_;
  RightTile queries_, turned_queries_, incoming_, turned_incoming_, keys_;
  LeftTile factor_room_, turned_room_;
  Buffer query_facts_, scores_, weights_;
};

}  // namespace

void attend_backward(const Attention& attention, const ConstView& output, const ConstView& log_sums,
                     const ConstView& output_gradient, const AttentionGradients& gradients) {
  constexpr std::string_view name = "attention";
  require_consistent(attention, output, log_sums);
  const Shape& shape = attention.queries.shape;
  require_shape(name, "the log sums", log_sums.shape, {shape[0], shape[1], shape[2]});
  require_shape(name, "the output's gradient", output_gradient.shape, output.shape);
  require_shape(name, "the queries' gradient", gradients.queries.shape, shape);
  require_shape(name, "the keys' gradient", gradients.keys.shape, attention.keys.shape);
  require_shape(name, "the values' gradient", gradients.values.shape, attention.values.shape);
  if (output.size() == 0) {
    for (const View& view : {gradients.queries, gradients.keys, gradients.values}) fill(view, 0);
    return;
  }
  parallel_for(shape[0] * shape[1], [&](Index index) {
    const AttentionHead head(attention, index);
    HeadBackward backward(head);
    for (Index first = 0; first < shape[2]; first += block_queries) {
      const Range block{first, std::min(shape[2], first + block_queries)};
      backward.add_block(
          block, head.of(output).row_block(block), head.of(log_sums).col_block(block),
          head.of(output_gradient).row_block(block), head.of(gradients.queries).row_block(block));
    }
    backward.finish(head.of(gradients.keys), head.of(gradients.values));
  });
}

}  // namespace shardmesh::kernels
