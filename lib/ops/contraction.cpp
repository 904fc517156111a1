#include "ops/contraction.hpp"

#include "core/fail.hpp"
#include "ops/signature.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/gemm/gemm.hpp"
#include "shardmesh/kernels/gemm.hpp"
#include "tensor/faults.hpp"

namespace shardmesh {
namespace {

int dim_of(const Labelled& operand, char letter) {
  return static_cast<int>(operand.letters.find(letter));
}

/// The letters of `a` that `b` has and `c` lacks, with one that the plane splits in front.
std::string shared_letters(const Labelled& a, const Labelled& b, const Labelled& c, AxisSet plane) {
  std::string letters;
  for (const char letter : a.letters) {
    if (!has(b.letters, letter) || has(c.letters, letter)) continue;
    const AxisSet axes = axis_set(a.tensor.distribution().axes(dim_of(a, letter))) |
                         axis_set(b.tensor.distribution().axes(dim_of(b, letter)));
    letters.insert((axes & plane) != 0 ? letters.begin() : letters.end(), letter);
  }
  return letters;
}

/// A tile as a batch of matrices, staged in a dense array if its strides do not allow that.
class Matrices {
 public:
  Matrices(const Labelled& operand, const std::string& batch, std::string rows, std::string cols,
           bool has_values)
      : operand_(operand), groups_{std::move(rows), std::move(cols)} {
    const ConstView tile = operand.tensor.tile();
    tile_ = {const_cast<std::byte*>(tile.data), tile.dtype, {}, {}};
    const auto append = [&](char letter) {
      tile_.shape.push_back(tile.shape[dim_of(operand, letter)]);
      tile_.strides.push_back(tile.strides[dim_of(operand, letter)]);
      return tile_.shape.back();
    };
    for (const char letter : batch) count_ *= append(letter);
    Shape sizes{1, 1};
    for (const int side : {0, 1}) {
      for (const char letter : groups_[side]) sizes[side] *= append(letter);
    }
    batch_dims_ = static_cast<int>(batch.size());
    stored_ = tile_;
    std::optional<Dims> strides = restrided(first_matrix(), sizes);
    if (!strides) {
      stored_ = staged_.emplace(tile.dtype, tile_.shape).view;
      if (has_values) kernels::copy(tile_, stored_);
      strides = row_major_strides(sizes);
    }
    first_ = View(stored_.data, tile.dtype, sizes, *strides).matrix();
  }

  Index count() const { return count_; }

  Matrix operator[](Index index) const {
    Matrix matrix = first_;
    for (int dim = batch_dims_ - 1; dim >= 0 && !matrix.empty(); index /= stored_.shape[dim--]) {
      matrix.data += index % stored_.shape[dim] * stored_.strides[dim] * size_of(matrix.dtype);
    }
    return matrix;
  }

  void write_back() const {
    if (staged_) kernels::copy(stored_, tile_);
  }

  /// Whether the tensor has the columns' letters first.
  bool turned() const {
    return !groups_[0].empty() && !groups_[1].empty() &&
           dim_of(operand_, groups_[1][0]) < dim_of(operand_, groups_[0][0]);
  }

  /// One matrix as a tensor on the plane, in the order of its dimensions.
  Tensor on_plane(const Mesh& plane, AxisSet axes, Index index) const {
    Matrix matrix = (*this)[index];
    Shape shape{matrix.rows, matrix.cols};
    Layout layout{split_on_plane(0, axes, shape[0]), split_on_plane(1, axes, shape[1])};
    if (turned()) {
      matrix = matrix.transposed();
      std::swap(shape[0], shape[1]);
      std::swap(layout.dims[0], layout.dims[1]);
    }
    return {plane, Distribution(plane.shape(), shape, std::move(layout)), View(matrix)};
  }

 private:
  ConstView first_matrix() const {
    ConstView matrix(stored_.data, stored_.dtype, {}, {});
    for (int dim = batch_dims_; dim < stored_.shape.size(); ++dim) {
      matrix.shape.push_back(stored_.shape[dim]);
      matrix.strides.push_back(stored_.strides[dim]);
    }
    return matrix;
  }

  /// How the plane divides the rows or the columns. Changes `size` from the tile's to the plane's.
  Split split_on_plane(int side, AxisSet plane, Index& size) const {
    if (groups_[side].empty()) return {};
    const Distribution& distribution = operand_.tensor.distribution();
    const MeshShape& mesh = distribution.mesh();
    const int dim = dim_of(operand_, groups_[side][0]);
    Split split;
    int parts = 1;
    for (const int axis : distribution.axes(dim)) {
      if ((plane >> axis & 1) == 0) continue;
      split.axes.push_back(mesh.axes()[axis].name);
      parts *= mesh.axes()[axis].size;
    }
    Index inner = 1;
    for (const char letter : groups_[side].substr(1)) {
      inner *= operand_.tensor.tile().shape[dim_of(operand_, letter)];
    }
    // The plane's axes vary fastest in a split, so its parts are neighbours.
    const int own = mesh.position(operand_.tensor.mesh().rank(), distribution.axes(dim));
    split.boundaries = {0};
    for (int part = own / parts * parts; std::ssize(split.boundaries) <= parts; ++part) {
      split.boundaries.push_back(split.boundaries.back() +
                                 inner * distribution.part(dim, part).size());
    }
    size = split.boundaries.back();
    bool balanced = true;
    for (int part = 0; part < parts; ++part) {
      balanced &= balanced_part({0, size}, parts, part).end == split.boundaries[part + 1];
    }
    if (balanced) split.boundaries.clear();
    return split;
  }

  const Labelled& operand_;
  std::string groups_[2];
  int batch_dims_ = 0;
  Index count_ = 1;
  View tile_, stored_;
  std::optional<Scratch> staged_;
  Matrix first_;
};

void multiply_locally(const Matrices& a, const Matrices& b, const Matrices& c,
                      const Contraction& how) {
  const auto add_bias = [&](const Matrix& tile, Index /*row*/, Index col) {
    kernels::combine(expanded(how.bias.part({col, col + tile.cols}), {tile.rows, tile.cols}), tile,
                     Combine::sum);
  };
  kernels::GemmOptions options{.beta = how.adds ? 1.0 : 0.0, .precision = how.gemm.precision};
  if (how.bias.size() > 0) options.epilogue = add_bias;
  const auto multiply = [&](Index index) { kernels::gemm(a[index], b[index], c[index], options); };
  if (c.count() >= 4 * thread_count()) return parallel_for(c.count(), multiply);
  for (Index index = 0; index < c.count(); ++index) multiply(index);
}

void multiply_on_plane(const Mesh& mesh, const Matrices& a, const Matrices& b, const Matrices& c,
                       const Contraction& how) {
  raise_deferred_faults(mesh);
  const std::vector<std::string> axes = names_in(how.plane, mesh.shape());
  const Mesh plane = mesh.submesh(axes);
  GemmOptions options = how.gemm;
  options.transpose_a = a.turned();
  options.transpose_b = b.turned();
  const bool biased = how.bias.size() > 0;
  for (Index index = 0; index < c.count(); ++index) {
    const Tensor left = a.on_plane(plane, how.plane, index);
    const Tensor right = b.on_plane(plane, how.plane, index);
    const Tensor product = c.on_plane(plane, how.plane, index);
    const GemmPlan plan(left, right, product, options);
    if (biased) kernels::copy(expanded(how.bias, product.tile().shape), product.mutable_tile());
    plan.run(1, left, right, how.adds || biased ? 1 : 0, product);
    if (index == 0 && plane.size() > 1 && TracedStep::wanted()) {
      TracedStep::add({"gemm", axes, c.count() * plan.choice().cost.bytes_sent,
                       to_string(plan.choice().strategy)});
    }
  }
}

}  // namespace

void contract(const Labelled& a, const Labelled& b, const Labelled& c, const Contraction& how) {
  const std::string rows = shared_letters(c, a, b, how.plane);
  const std::string cols = shared_letters(c, b, a, how.plane);
  // The result is stored with its rows first.
  if (!rows.empty() && !cols.empty() && dim_of(c, cols[0]) < dim_of(c, rows[0])) {
    return contract(b, a, c, how);
  }
  const std::string summed = shared_letters(a, b, c, how.plane);
  std::string batch;
  for (const char letter : c.letters) {
    if (has(a.letters, letter) && has(b.letters, letter)) batch += letter;
  }
  const Matrices left(a, batch, rows, summed, true), right(b, batch, summed, cols, true);
  const Matrices product(c, batch, rows, cols, how.adds);
  if (how.plane == 0) {
    multiply_locally(left, right, product, how);
  } else {
    multiply_on_plane(c.tensor.mesh(), left, right, product, how);
  }
  product.write_back();
}

}  // namespace shardmesh
