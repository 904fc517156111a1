#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "shardmesh/ops/operation.hpp"
#include "tensor/axis_set.hpp"

// What the operations share: checks of operands, and other views of a tile.
namespace shardmesh {

/// Also throws if there are no operands.
void require_one_mesh(std::string_view operation, std::span<const Tensor> operands);
void require_floating(std::string_view operation, std::span<const Tensor> operands);
inline void require_floating(std::string_view operation, const Tensor& operand) {
  require_floating(operation, std::span(&operand, 1));
}

std::vector<Distribution> distributions_of(std::span<const Tensor> tensors);
bool have_distributions(std::span<const Tensor> tensors, std::span<const Distribution> expected);

inline int dim_index(std::string_view operation, const Tensor& tensor, int dim) {
  return dim_index(operation, tensor.distribution(), dim);
}

/// The rule of an operation on each element of one tensor.
Rule elementwise_rule(std::string_view name, const Tensor& x,
                      Linearity linearity = Linearity::none);

/// The strides that give `shape` to the same elements in the same order, if any do.
std::optional<Dims> restrided(const ConstView& view, const Shape& shape);

/// The tensor, or a dense copy if its tile cannot be seen in `shape`.
Tensor fit_for(const Tensor& tensor, const Shape& shape);

/// A view in another shape, which its strides are known to allow.
template <class Byte>
BasicView<Byte> reshaped(const BasicView<Byte>& view, const Shape& shape) {
  return {view.data, view.dtype, shape, *restrided(view, shape)};
}

/// The last dimension as columns, and all others as rows.
Shape row_shape(const Shape& shape);
inline Tensor fit_for_rows(const Tensor& tensor) {
  return fit_for(tensor, row_shape(tensor.tile().shape));
}
template <class Byte>
BasicMatrix<Byte> rows_of(const BasicView<Byte>& view) {
  return reshaped(view, row_shape(view.shape)).matrix();
}

/// Broadcasts as NumPy does, by strides of 0.
template <class Byte>
BasicView<Byte> expanded(const BasicView<Byte>& view, const Shape& shape) {
  Dims strides = shape;
  for (int dim = 0, own = view.shape.size() - shape.size(); dim < shape.size(); ++dim, ++own) {
    strides[dim] = own >= 0 && view.shape[own] == shape[dim] ? view.strides[own] : 0;
  }
  return {view.data, view.dtype, shape, strides};
}

/// Some indices of one dimension.
template <class Byte>
BasicView<Byte> narrowed(const BasicView<Byte>& view, int dim, Range range) {
  Box box;
  for (int d = 0; d < view.shape.size(); ++d)
    box.push_back(d == dim ? range : Range{0, view.shape[d]});
  return view.block(box);
}

/// Dimension d of the result is `order[d]`.
template <class Byte>
BasicView<Byte> permuted(const BasicView<Byte>& view, std::span<const int> order) {
  BasicView<Byte> result = view;
  for (int dim = 0; dim < view.shape.size(); ++dim) {
    result.shape[dim] = view.shape[order[dim]];
    result.strides[dim] = view.strides[order[dim]];
  }
  return result;
}
Distribution permuted(const Distribution& distribution, std::span<const int> order);
std::vector<int> inverse(std::span<const int> order);

/// A dense array of this rank's own, which copies share.
struct Scratch {
  Scratch(DType dtype, const Shape& shape);

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(view.data), static_cast<std::size_t>(view.size())};
  }

  std::shared_ptr<void> memory;
  View view;
};

}  // namespace shardmesh
