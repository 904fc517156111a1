#include "shardmesh/kernels/attention.hpp"

#include <cmath>
#include <limits>

#include "kernels/attention_head.hpp"
#include "kernels/attention_rows.hpp"
#include "kernels/staging.hpp"
#include "kernels/tile_product.hpp"

namespace shardmesh::kernels {
namespace {

// A task packs each block of keys once, and passes its queries by it a tile at a time.
constexpr Index task_queries = 512, tile_queries = 48, block_keys = 256;
// For fewer queries, as when decoding, packing the keys would cost more than it saves.
constexpr Index least_packed_queries = 4;

/// The running softmax of some queries.
template <class Lane>
class Totals {
 public:
  explicit Totals(Index rows) : rows_(rows), storage_(3 * rows * sizeof(Lane)) {
    std::fill_n(largest(), rows, std::numeric_limits<Lane>::lowest());
    std::fill_n(sum(), rows, 0);
  }

  RunningSoftmax from(Index row) const {
    return {bytes(largest() + row), bytes(sum() + row), bytes(sum() + rows_ + row)};
  }

  /// Writes the log sums, unless they are empty, and returns what each row is to be multiplied by.
  const std::byte* finish(const Matrix& log_sums) const {
    Lane* const spare = sum() + rows_;
    for (Index row = 0; row < log_sums.cols; ++row) {
      spare[row] = largest()[row] + std::log(sum()[row]);
    }
    update_matrix(row_major(spare, 1, log_sums.cols), log_sums);
    for (Index row = 0; row < rows_; ++row) spare[row] = sum()[row] == 0 ? 0 : 1 / sum()[row];
    return bytes(spare);
  }

 private:
  static std::byte* bytes(Lane* values) { return reinterpret_cast<std::byte*>(values); }
  Lane* largest() const { return storage_.as<Lane>().data(); }
  Lane* sum() const { return largest() + rows_; }

  Index rows_;
  Buffer storage_;
};

/// `output` and `log_sums` are those of the queries in `run`.
template <class Lane>
void attend_in_tiles(const AttentionHead& head, Range run, const Matrix& output,
                     const Matrix& log_sums) {
  const Index rows = padded_rows(run.size()), key_end = head.keys_seen_before(run.end);
  const Index most_keys = std::min(block_keys, round_up(key_end, strip_cols));
  const LeftTile query_room(head.precision, rows, head.queries.cols);
  const Matrix queries = query_room.pack(head.queries.row_block(run), rows);
  RightTile keys(head.precision, head.keys.cols, most_keys);
  RightTile values(head.precision, most_keys, head.values.cols);
  const Buffer score_room(tile_queries * most_keys * sizeof(Lane));
  const Buffer weight_room(tile_queries * most_keys * size_of(head.precision));
  const Totals<Lane> totals(rows);
  const StripSums sums(head.lane, rows, output.cols);
  sums.clear();

  for (Index first_key = 0; first_key < key_end; first_key += block_keys) {
    const Range block{first_key, std::min(key_end, first_key + block_keys)};
    keys.pack(head.keys.row_block(block).transposed());
    values.pack(head.values.row_block(block));
    for (Index row = 0; row < rows; row += tile_queries) {
      const Range tile{row, std::min(rows, row + tile_queries)};
      const Index count =
          std::min(head.keys_seen_before(run.begin + tile.end), block.end) - first_key;
      if (count <= 0) continue;
      const Index width = padded_depth(count, head.precision);
      const Matrix scores = score_room.matrix(head.lane, tile.size(), width);
      const Matrix weights = weight_room.matrix(head.precision, tile.size(), width);
      keys.multiply(queries.row_block(tile), 0, scores);
      weigh_scores(scores, head.scale, head.bias(first_key), count,
                   run.begin + row + head.offset + 1 - first_key, totals.from(row), weights);
      for (Index strip = 0; first_key > 0 && strip < sums.strips(); ++strip) {
        scale_rows(sums.part(strip, tile), totals.from(row).correction, sums.part(strip, tile));
      }
      values.multiply_add(weights, 0, sums, row);
    }
    make_progress();
  }
  const std::byte* const factors = totals.finish(log_sums);
  for (Index strip = 0; strip < sums.strips(); ++strip) {
    scale_rows(sums.part(strip, {0, run.size()}), factors,
               StagedOutput(output.col_block(sums.cols(strip)), head.lane));
  }
}

/// The same, reading keys and values where they lie.
template <class Lane>
void attend_in_rows(const AttentionHead& head, Range run, const Matrix& output,
                    const Matrix& log_sums) {
  const Index key_end = head.keys_seen_before(run.end), width = round_up(key_end, strip_cols);
  const StagedInput queries(head.queries.row_block(run), head.lane);
  const StagedInput keys(head.keys.row_block({0, key_end}), head.lane);
  const StagedInput values(head.values.row_block({0, key_end}), head.lane);
  const Buffer score_room(run.size() * width * sizeof(Lane));
  const Buffer sum_room(run.size() * output.cols * sizeof(Lane));
  const Matrix scores = score_room.matrix(head.lane, run.size(), width);
  const Matrix sums = sum_room.matrix(head.lane, run.size(), output.cols);
  std::fill_n(sums.at<Lane>(0, 0), run.size() * output.cols, 0);
  const Totals<Lane> totals(run.size());
  for (Index row = 0; row < run.size(); ++row) {
    row_dots(keys, {queries.at(row, 0), queries.dtype, keys.rows, keys.cols, 0, 1},
             scores.at(row, 0));
  }
  weigh_scores(scores, head.scale, head.bias(0), key_end, run.begin + head.offset + 1,
               totals.from(0), scores);
  for (Index row = 0; row < run.size(); ++row) {
    add_weighted_rows(values, scores.at(row, 0), sums.at(row, 0));
  }
  scale_rows(sums, totals.finish(log_sums), StagedOutput(output, head.lane));
}

}  // namespace

void attend(const Attention& attention, const View& output, const View& log_sums) {
  require_consistent(attention, output, log_sums);
  const Shape& shape = attention.queries.shape;
  const Index runs = ceil_div(shape[2], task_queries);
  const Index work = std::max<Index>(1, shape[2] * attention.keys.shape[2] * shape[3]);
  parallel_ranges(shape[0] * shape[1] * runs, ceil_div(task_elements, work), [&](Range tasks) {
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      const AttentionHead head(attention, task / runs);
      // Later queries see more keys, and so go first.
      const Index first = (runs - 1 - task % runs) * task_queries;
      const Range run{first, std::min(shape[2], first + task_queries)};
      const bool packs = run.size() >= least_packed_queries, wide = head.lane == DType::f64;
      const auto method = packs ? (wide ? attend_in_tiles<double> : attend_in_tiles<float>)
                                : (wide ? attend_in_rows<double> : attend_in_rows<float>);
      method(head, run, head.of(output).row_block(run),
             log_sums.size() == 0 ? Matrix{} : head.of(log_sums).col_block(run));
    }
  });
}

}  // namespace shardmesh::kernels
