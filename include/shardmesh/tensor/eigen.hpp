#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "shardmesh/core/error.hpp"
#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh {

namespace detail {

template <class Scalar>
using ElementFor =
    std::conditional_t<std::is_same_v<std::remove_const_t<Scalar>, Eigen::bfloat16>,
                       std::conditional_t<std::is_const_v<Scalar>, const BFloat16, BFloat16>,
                       Scalar>;

template <class Scalar>
using DenseFor = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace detail

/// `wrap` for an Eigen matrix, map or block in either storage order. Collective.
template <class Tile>
  requires requires(Tile tile) { tile.data(), tile.rowStride(), tile.colStride(); }
Tensor wrap(const Mesh& mesh, const Shape& shape, Layout layout, Tile&& tile) {
  static_assert(!std::is_base_of_v<Eigen::PlainObjectBase<std::remove_cvref_t<Tile>>,
                                   std::remove_cvref_t<Tile>> ||
                    std::is_lvalue_reference_v<Tile>,
                "a temporary matrix would be gone before the tensor that wraps it");
  using Element = detail::ElementFor<std::remove_pointer_t<decltype(tile.data())>>;
  BasicView<ByteOf<Element>> view(reinterpret_cast<ByteOf<Element>*>(tile.data()),
                                  dtype_of<Element>, {tile.rows(), tile.cols()},
                                  {tile.rowStride(), tile.colStride()});
  if (shape.size() == 1 && std::remove_cvref_t<Tile>::IsVectorAtCompileTime) {
    view = {view.data, view.dtype, {tile.size()}, {tile.innerStride()}};
  }
  return wrap(mesh, shape, std::move(layout), view);
}

/// An Eigen view of a tile.
template <class Scalar>
using TileMap = Eigen::Map<
    std::conditional_t<std::is_const_v<Scalar>, const detail::DenseFor<std::remove_const_t<Scalar>>,
                       detail::DenseFor<std::remove_const_t<Scalar>>>,
    Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// This rank's tile of a matrix, or of a vector as one column, valid while the tensor lives.
/// `Scalar` is the tensor's element type (Eigen::bfloat16 for bf16), and const if the tensor is
/// read-only; otherwise this throws. Not collective.
template <class Scalar>
TileMap<Scalar> eigen_tile(const Tensor& tensor) {
  const int dims = tensor.shape().size();
  constexpr DType dtype = dtype_of<detail::ElementFor<Scalar>>;
  if (tensor.dtype() != dtype || dims < 1 || dims > 2) {
    throw Error("eigen_tile: " + to_string(tensor) + " is not a matrix or vector of " +
                std::string(to_string(dtype)));
  }
  BasicView<ByteOf<Scalar>> tile;
  if constexpr (std::is_const_v<Scalar>) {
    tile = tensor.tile();
  } else {
    tile = tensor.mutable_tile();
  }
  return {reinterpret_cast<Scalar*>(tile.data),
          tile.shape[0],
          dims == 2 ? tile.shape[1] : 1,
          {tile.strides[0], dims == 2 ? tile.strides[1] : 1}};
}

}  // namespace shardmesh
