#pragma once

#include "kernels/packing.hpp"
#include "shardmesh/core/buffer.hpp"

// Products of tiles that stay in cache, for kernels that use each factor many times. They run on
// the calling thread. A left factor is dense, as `pack_left` makes it.
namespace shardmesh::kernels {

/// The type in which this machine multiplies factors of `dtype`.
DType tile_precision(DType dtype);

/// The rows of a left factor, rounded up so that few kernels have to be compiled.
constexpr Index padded_rows(Index rows) { return round_up(rows, 4); }

/// Dense room for a left factor of up to some size.
class LeftTile {
 public:
  LeftTile(DType precision, Index most_rows, Index most_depth)
      : precision_(precision),
        storage_(most_rows * padded_depth(most_depth, precision) * size_of(precision)) {}

  /// Converts `a`, and pads it with zeros to `rows` rows.
  Matrix pack(const ConstMatrix& a, Index rows) const;

 private:
  DType precision_;
  Buffer storage_;
};

/// A matrix of sums, kept as dense strips of `strip_cols` columns.
class StripSums {
 public:
  StripSums(DType lane, Index rows, Index cols)
      : lane_(lane),
        rows_(rows),
        cols_(cols),
        storage_(rows * round_up(cols, col_step) * size_of(lane)) {}

  void clear() const;
  Index strips() const { return ceil_div(cols_, strip_cols); }
  Range cols(Index strip) const {
    return {strip * strip_cols, std::min(cols_, (strip + 1) * strip_cols)};
  }
  /// Some rows of a strip, with the columns that pad it.
  Matrix padded(Index strip, Range rows) const;
  /// The same, without them.
  Matrix part(Index strip, Range rows) const {
    return padded(strip, rows).col_block({0, cols(strip).size()});
  }
  /// `to = factor * sums`, for the first rows.
  void write(double factor, const Matrix& to) const;

 private:
  static constexpr Index col_step = 16;

  DType lane_;
  Index rows_, cols_;
  Buffer storage_;
};

/// A right factor of up to some size, padded with zeros.
class RightTile {
 public:
  RightTile(DType precision, Index most_depth, Index most_cols);

  void pack(const ConstMatrix& b);
  /// The dense `product = left * b`, for columns of `b` from `first_col`, which begins a strip.
  void multiply(const ConstMatrix& left, Index first_col, const Matrix& product) const;
  /// Adds `left * b`, for rows of `b` from `first_row`, to the rows of `sums` from `sum_row`.
  /// `first_row` is a padded depth.
  void multiply_add(const ConstMatrix& left, Index first_row, const StripSums& sums,
                    Index sum_row) const;

 private:
  void run(const ConstMatrix& left, Index first_row, Index first_col, const Matrix& product,
           bool accumulate) const;

  DType precision_;
  bool for_onednn_;
  Buffer storage_;
  Index depth_ = 0, cols_ = 0;  // Padded.
};

}  // namespace shardmesh::kernels
