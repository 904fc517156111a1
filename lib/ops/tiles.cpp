#include "ops/tiles.hpp"

#include "core/fail.hpp"
#include "shardmesh/core/buffer.hpp"
#include "tensor/move.hpp"

namespace shardmesh {

void require_one_mesh(std::string_view operation, std::span<const Tensor> operands) {
  if (operands.empty()) refuse(operation, operands, "it needs an operand");
  for (const Tensor& operand : operands) {
    if (operand.mesh() == operands[0].mesh()) continue;
    const std::string first = to_string(operands[0].mesh().shape());
    const std::string second = to_string(operand.mesh().shape());
    refuse(operation, operands,
           fmt::format("they are on different meshes, {} and {}{}", first, second,
                       first == second ? " over other ranks or in another order" : ""));
  }
}

void require_floating(std::string_view operation, std::span<const Tensor> operands) {
  for (const Tensor& operand : operands) {
    if (is_floating(operand.dtype())) continue;
    refuse(operation, operands,
           fmt::format("{} is not a floating-point type", to_string(operand.dtype())));
  }
}

std::vector<Distribution> distributions_of(std::span<const Tensor> tensors) {
  std::vector<Distribution> distributions;
  for (const Tensor& tensor : tensors) distributions.push_back(tensor.distribution());
  return distributions;
}

bool have_distributions(std::span<const Tensor> tensors, std::span<const Distribution> expected) {
  return std::equal(tensors.begin(), tensors.end(), expected.begin(), expected.end(),
                    [](const Tensor& a, const Distribution& b) { return a.distribution() == b; });
}

Rule elementwise_rule(std::string_view name, const Tensor& x, Linearity linearity) {
  const std::string letters = dim_letters(x.shape().size());
  return {.name = std::string(name), .signature = letters + "->" + letters, .linearity = linearity};
}

std::optional<Dims> restrided(const ConstView& view, const Shape& shape) {
  if (view.contiguous()) return row_major_strides(shape);
  Dims strides = shape;
  // From the inside out: `run` elements at `stride` are left of the dimensions merged so far.
  Index run = 1, stride = 1;
  for (int dim = shape.size() - 1, old = view.shape.size() - 1; dim >= 0; --dim) {
    for (; run % shape[dim] != 0; --old) {
      if (view.shape[old] == 1) continue;
      if (run == 1) stride = view.strides[old];
      if (view.strides[old] != run * stride) return std::nullopt;
      run *= view.shape[old];
    }
    strides[dim] = stride;
    stride *= shape[dim];
    run /= shape[dim];
  }
  return strides;
}

Tensor fit_for(const Tensor& tensor, const Shape& shape) {
  return restrided(tensor.tile(), shape) ? tensor : copy_of(tensor);
}

Shape row_shape(const Shape& shape) {
  Index rows = 1;
  for (int dim = 0; dim + 1 < shape.size(); ++dim) rows *= shape[dim];
  return {rows, shape.empty() ? 1 : shape.back()};
}

Distribution permuted(const Distribution& distribution, std::span<const int> order) {
  Layout layout = distribution.layout();
  Shape shape;
  for (const int dim : order) {
    layout.dims[shape.size()] = distribution.layout().dims[dim];
    shape.push_back(distribution.shape()[dim]);
  }
  return {distribution.mesh(), shape, std::move(layout)};
}

std::vector<int> inverse(std::span<const int> order) {
  std::vector<int> undone(order.size());
  for (int dim = 0; dim < std::ssize(order); ++dim) undone[order[dim]] = dim;
  return undone;
}

Scratch::Scratch(DType dtype, const Shape& shape) {
  const auto buffer = std::make_shared<Buffer>(element_count(shape) * size_of(dtype));
  view = {buffer->data(), dtype, shape, row_major_strides(shape)};
  memory = buffer;
}

}  // namespace shardmesh
