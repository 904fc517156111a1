#pragma once

#include <span>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"
#include "support/compare.hpp"
#include "support/random_array.hpp"

namespace testing {

/// Every R x C mesh of all ranks, with axes x and y.
inline std::vector<shardmesh::Mesh> meshes_2d() {
  const shardmesh::Group world(MPI_COMM_WORLD);
  std::vector<shardmesh::Mesh> meshes;
  for (int rows = 1; rows <= world.size(); ++rows) {
    if (world.size() % rows != 0) continue;
    meshes.emplace_back(world, shardmesh::MeshShape{{"x", rows}, {"y", world.size() / rows}});
  }
  return meshes;
}

/// This rank's part of the row-major values of a whole tensor.
inline std::vector<double> own_part(const shardmesh::Tensor& tensor,
                                    std::span<const double> whole) {
  const shardmesh::ConstView view(reinterpret_cast<const std::byte*>(whole.data()),
                                  shardmesh::DType::f64, tensor.shape(),
                                  row_major_strides(tensor.shape()));
  return values_of(view.block(tensor.box()));
}

/// How far this rank's tile is from its part of `whole`; infinite on a NaN.
inline double tile_error(const shardmesh::Tensor& tensor, std::span<const double> whole) {
  return max_difference(values_of(tensor.tile()), own_part(tensor, whole));
}

/// Any layout without a pending sum: axes in any order or unused, granules, and own boundaries.
inline shardmesh::Layout random_layout(Dice& dice, const shardmesh::MeshShape& mesh,
                                       const shardmesh::Shape& shape) {
  std::vector<shardmesh::Split> splits(shape.size());
  std::vector<shardmesh::Axis> axes = mesh.axes();
  dice.shuffle(axes);
  for (const shardmesh::Axis& axis : axes) {
    if (shape.empty() || dice.between(0, 4) == 0) continue;
    splits[dice.between(0, shape.size() - 1)].axes.push_back(axis.name);
  }
  for (int dim = 0; shardmesh::Split & split : splits) {
    const shardmesh::Index size = shape[dim++], style = dice.between(0, 3);
    if (style == 0) split.granule = dice.between(2, 5);
    if (style != 1) continue;
    split.boundaries = {0, size};
    for (int part = 1; part < mesh.extent(mesh.axis_indices(split.axes)); ++part) {
      split.boundaries.push_back(dice.between(0, size));
    }
    std::sort(split.boundaries.begin(), split.boundaries.end());
  }
  return shardmesh::Layout(splits);
}

/// A `random_layout`, in which a sum is pending over some of the axes that it leaves unused.
inline shardmesh::Layout random_layout_with_sums(Dice& dice, const shardmesh::MeshShape& mesh,
                                                 const shardmesh::Shape& shape) {
  std::vector<shardmesh::Axis> others;
  std::vector<std::string> pending;
  for (const shardmesh::Axis& axis : mesh.axes()) {
    if (dice.between(0, 3) == 0) {
      pending.push_back(axis.name);
    } else {
      others.push_back(axis);
    }
  }
  return shardmesh::Layout(random_layout(dice, others, shape).dims, pending);
}

/// The tensor with the row-major values `whole`. Each term of a pending sum is different.
inline shardmesh::Tensor spread(const shardmesh::Mesh& mesh, const shardmesh::Shape& shape,
                                const shardmesh::Layout& layout, std::span<const double> whole,
                                shardmesh::DType dtype) {
  shardmesh::Tensor tensor(mesh, {mesh.shape(), shape, layout}, dtype);
  const int terms = mesh.shape().extent(tensor.distribution().pending_axes());
  const int term = mesh.shape().position(mesh.rank(), tensor.distribution().pending_axes());
  std::vector<double> values = own_part(tensor, whole);
  for (double& value : values) value = term > 0 ? term : value - terms * (terms - 1) / 2.0;
  assign(tensor.mutable_tile(), values);
  return tensor;
}

}  // namespace testing
