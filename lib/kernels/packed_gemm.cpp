#include <cmath>

#include "kernels/gemm_backends.hpp"
#include "kernels/matrix_update.hpp"
#include "kernels/onednn.hpp"
#include "kernels/packing.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/threads.hpp"

namespace shardmesh::kernels {
namespace {

// A product tile and one block of each factor share the second-level cache.
constexpr Index tile_rows = 192, tile_cols = 128, block_depth_bytes = 2048;
// Sizes are rounded up to these, so that ever-changing shapes need few compiled kernels.
constexpr Index row_step = 4, col_step = 16;
constexpr Index least_flops_per_thread = Index{1} << 21;

Tiling cut(Index size, Index most, Index step, int threads) {
  const Index tiles = round_up(ceil_div(size, most), threads);
  return {size, round_up(ceil_div(size, tiles), step), step};
}

void for_each_task(Index count, bool threaded, FunctionRef<void(Index)> task) {
  if (threaded) return parallel_for(count, task);
  for (Index index = 0; index < count; ++index) task(index);
}

/// Whether a left factor is already as `pack_left` would make it.
bool is_packed_left(const ConstMatrix& a, DType precision) {
  return a.dtype == precision && a.col_stride == 1 && a.row_stride == a.cols &&
         a.cols == padded_depth(a.cols, precision);
}

/// One factor is packed a panel at a time and stays resident, while the other streams past it.
/// Normally the smaller one is resident. But a dense left factor of many rows streams unpacked, at
/// its whole depth, so that the arithmetic hides its trip from memory.
struct Arrangement {
  bool left_in_place;
  bool left_resident;
  Tiling passes;  ///< Over the depth; each updates C.

  Arrangement(Index m, Index n, Index k, DType precision, bool dense_left)
      : left_in_place(dense_left && k <= 2 * packed_depth_limit(precision) &&
                      m > std::min(n, 2 * tile_rows)),
        left_resident(!left_in_place && m <= n),
        passes(k, (left_in_place ? 2 : 1) * packed_depth_limit(precision),
               padded_depth(1, precision)) {}

  Index resident_bytes() const { return Index{left_in_place ? 4 : 8} << 20; }
};

/// One factor, cut in tiles along its free dimension and in blocks along the depth.
struct Factor {
  ConstMatrix matrix;
  bool is_left;
  DType precision;
  Tiling tiles;
  Tiling blocks;

  Index block_bytes() const { return tiles.tile * blocks.tile * size_of(precision); }
  Index tile_bytes() const { return block_bytes() * blocks.count(); }

  bool needs_packing(Index tile) const {
    return !is_left || blocks.count() > 1 || !is_packed_left(matrix, precision) ||
           tiles[tile].size() % row_step != 0;
  }

  Matrix packed_left(Index tile, Index block, std::byte* packed) const {
    const Index depth = padded_depth(blocks[block].size(), precision);
    return {packed, precision, round_up(tiles[tile].size(), row_step), depth, depth, 1};
  }

  ConstMatrix left_block(Index tile, Index block, std::byte* packed) const {
    return needs_packing(tile) ? packed_left(tile, block, packed) : matrix.row_block(tiles[tile]);
  }

  void pack(Index tile, Index block, std::byte* packed) const {
    if (!needs_packing(tile)) return;
    if (is_left) {
      pack_left(matrix.block(tiles[tile], blocks[block]), packed_left(tile, block, packed));
    } else {
      pack_right(matrix.block(blocks[block], tiles[tile]), precision, packed);
    }
  }
};

/// One pass. Each block of the streamed factor is packed just before its first use.
class PackedProduct {
 public:
  PackedProduct(const ConstMatrix& a, const ConstMatrix& b, DType precision,
                const Arrangement& arrangement, int threads)
      : left_resident_(arrangement.left_resident),
        left_{a, true, precision,
              cut(a.rows, tile_rows, 3 * row_step, left_resident_ ? 1 : threads),
              arrangement.left_in_place ? Tiling(a.cols, a.cols, 1) : cut_depth(a.cols, precision)},
        right_{b, false, precision,
               cut(b.cols, tile_cols, strip_cols, left_resident_ ? threads : 1), left_.blocks},
        panels_(resident().tiles.count(),
                std::max<Index>(1, arrangement.resident_bytes() / resident().tile_bytes()), 1) {}

  void run(const Matrix& c, const GemmOptions& options, bool threaded) const {
    const Factor& factor = resident();
    const Index blocks = factor.blocks.count();
    const Buffer panel(panels_.tile * factor.tile_bytes());
    for (Index index = 0; index < panels_.count(); ++index) {
      const Range tiles = panels_[index];
      for_each_task(tiles.size() * blocks, threaded, [&](Index at) {
        factor.pack(tiles.begin + at / blocks, at % blocks,
                    panel.data() + at * factor.block_bytes());
      });
      for_each_task(streamed().tiles.count(), threaded,
                    [&](Index tile) { stream_tile(tile, tiles, panel.data(), c, options); });
    }
  }

 private:
  static Tiling cut_depth(Index depth, DType precision) {
    return {depth, block_depth_bytes / size_of(precision), padded_depth(1, precision)};
  }

  const Factor& resident() const { return left_resident_ ? left_ : right_; }
  const Factor& streamed() const { return left_resident_ ? right_ : left_; }

  void stream_tile(Index tile, Range resident_tiles, std::byte* panel, const Matrix& c,
                   const GemmOptions& options) const {
    const Factor& factor = streamed();
    const bool reused = resident_tiles.size() > 1;
    const Buffer packed(reused ? factor.tile_bytes() : factor.block_bytes());
    const Buffer sums(left_.tiles.tile * right_.tiles.tile * size_of(DType::f32));
    for (Index other = resident_tiles.begin; other < resident_tiles.end; ++other) {
      const Index row_tile = left_resident_ ? other : tile,
                  col_tile = left_resident_ ? tile : other;
      const Range rows = left_.tiles[row_tile], cols = right_.tiles[col_tile];
      const Matrix product =
          sums.matrix(DType::f32, round_up(rows.size(), row_step), round_up(cols.size(), col_step));
      for (Index block = 0; block < factor.blocks.count(); ++block) {
        std::byte* own = packed.data() + (reused ? block * factor.block_bytes() : 0);
        if (other == resident_tiles.begin) factor.pack(tile, block, own);
        onednn::multiply_packed(left_.left_block(row_tile, block, left_resident_ ? panel : own),
                                left_resident_ ? own : panel, product, block > 0);
        panel += resident().block_bytes();
        make_progress();
      }
      const Matrix result = product.block({0, rows.size()}, {0, cols.size()});
      if (options.epilogue) options.epilogue(result, rows.begin, cols.begin);
      update_matrix(result, c.block(rows, cols), {options.alpha, options.beta});
    }
  }

  bool left_resident_;
  Factor left_, right_;
  Tiling panels_;  // Of the resident factor's tiles.
};

/// Whether all of the right factor is no larger than one block, and the kernel's tiles fit `c`.
bool is_shallow(Index m, Index n, Index k, DType precision) {
  const Index depth_bytes = padded_depth(k, precision) * size_of(precision);
  return m % row_step == 0 && n % col_step == 0 && depth_bytes <= block_depth_bytes &&
         n * depth_bytes <= tile_cols * block_depth_bytes;
}

/// Whether the kernel can itself do what `options` ask to whole rows of `c`.
bool takes_sums_directly(const Matrix& c, const GemmOptions& options) {
  return c.dtype == DType::f32 && c.col_stride == 1 && c.row_stride == c.cols &&
         options.alpha == 1 && (options.beta == 0 || options.beta == 1) && !options.epilogue;
}

/// A shallow product spends much of its time on the trip of `c` to memory. Letting the kernel write
/// there hides that behind the arithmetic.
void shallow_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
                  bool accumulate, int threads) {
  const Index depth = padded_depth(a.cols, precision), line = depth * size_of(precision);
  const Buffer right(round_up(c.cols, strip_cols) * line);
  pack_right(b, precision, right.data());
  const Tiling tiles = cut(c.rows, tile_rows, 3 * row_step, threads);
  const bool packed = is_packed_left(a, precision);
  for_each_task(tiles.count(), threads > 1, [&](Index tile) {
    const Range rows = tiles[tile];
    const Buffer buffer(packed ? 0 : tiles.tile * line);
    const Matrix left = buffer.matrix(precision, rows.size(), depth);
    if (!packed) pack_left(a.row_block(rows), left);
    onednn::multiply_packed(packed ? a.row_block(rows) : left, right.data(), c.row_block(rows),
                            accumulate);
    make_progress();
  });
}

}  // namespace

void packed_gemm(const ConstMatrix& a, const ConstMatrix& b, const Matrix& c, DType precision,
                 const GemmOptions& options) {
  const bool threaded = double(c.rows) * c.cols * a.cols > least_flops_per_thread;
  if (is_shallow(c.rows, c.cols, a.cols, precision) && takes_sums_directly(c, options)) {
    return shallow_gemm(a, b, c, precision, options.beta == 1, threaded ? thread_count() : 1);
  }
  const Arrangement arrangement(c.rows, c.cols, a.cols, precision, is_packed_left(a, precision));
  GemmOptions pass = options;
  for (Index index = 0; index < arrangement.passes.count(); ++index, pass.beta = 1) {
    const Range depth = arrangement.passes[index];
    PackedProduct(a.col_block(depth), b.row_block(depth), precision, arrangement,
                  threaded ? thread_count() : 1)
        .run(c, pass, threaded);
  }
}

Index packed_scratch_bytes(Index m, Index n, Index k, DType precision, int threads) {
  const Index rows = std::min(round_up(m, 3 * row_step), tile_rows);
  const Index cols = std::min(round_up(n, strip_cols), tile_cols);
  constexpr Index onednn_scratch = 65536;
  const Index shallow_line = padded_depth(k, precision) * size_of(precision);
  Index most = is_shallow(m, n, k, precision) ? round_up(n, strip_cols) * shallow_line +
                                                    threads * (rows * shallow_line + onednn_scratch)
                                              : 0;
  for (const bool dense : {false, true}) {
    const Arrangement arrangement(m, n, k, precision, dense);
    const Index depth_bytes = arrangement.passes.tile * size_of(precision);
    const Index line = depth_bytes + 64 * (depth_bytes / block_depth_bytes);
    const Index resident = arrangement.left_resident ? round_up(m, rows) : round_up(n, cols);
    const Index streamed = arrangement.left_resident ? cols : rows;
    most = std::max(most, std::min(arrangement.resident_bytes(), resident * line) +
                              threads * (streamed * line + rows * cols * 4 + onednn_scratch));
  }
  return most;
}

double gemm_traffic_bytes(Index m, Index n, Index k, DType precision, bool dense_a, bool reads_c) {
  if (m == 0 || n == 0 || k == 0) return 0;
  const bool dense_left = dense_a && k == padded_depth(k, precision);
  const Arrangement arrangement(m, n, k, precision, dense_left);
  const double resident = arrangement.left_resident ? m : n, streamed = m + n - resident;
  const double panels = std::ceil(resident * arrangement.passes.tile * size_of(precision) /
                                  arrangement.resident_bytes());
  // What the kernel reads in place still holds it up a little.
  const double streams = panels * (arrangement.left_in_place ? 0.25 : 1);
  const double updates = 1.3 * arrangement.passes.count() - (reads_c ? 0 : 0.3);
  const bool resident_in_place =
      arrangement.left_resident && dense_left && k * size_of(precision) <= block_depth_bytes;
  return (resident * (resident_in_place ? 0.25 : 1) + streamed * streams) * k * size_of(precision) +
         updates * m * n * size_of(accumulator_of(precision));
}

}  // namespace shardmesh::kernels
