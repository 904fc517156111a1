#pragma once

#include <string_view>

#include "shardmesh/gemm/options.hpp"
#include "shardmesh/tensor/tensor.hpp"
#include "tensor/axis_set.hpp"

namespace shardmesh {

/// A tensor with a letter for each dimension.
struct Labelled {
  const Tensor& tensor;
  std::string_view letters;
};

struct Contraction {
  /// The axes along which the product is a distributed GeMM. Along all others the tiles fit as they
  /// are. Of the rows' letters they split only one, and so of the columns' and the summed ones.
  AxisSet plane = 0;
  /// Its transposes are not read.
  GemmOptions gemm;
  bool adds = false;
  /// Added along the result's last dimension, which is its only column letter; or empty.
  ConstView bias;
};

/// `c = a * b`, summed over the letters that `c` lacks. Each letter is in two or three of them.
/// Collective over the mesh if there is a plane.
void contract(const Labelled& a, const Labelled& b, const Labelled& c, const Contraction& how);

}  // namespace shardmesh
