#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "shardmesh/gemm/options.hpp"
#include "shardmesh/tensor/tensor.hpp"

// Products of floating-point tensors. Collective and differentiable. Where the operands' splits
// agree nothing moves, and a split contracted dimension leaves a pending sum. Where they clash, the
// product and both derivatives run as overlapped GeMMs along the axes concerned.
namespace shardmesh {

struct ProductOptions {
  /// What the operands are rounded to as they are read, in the backward pass too.
  std::optional<DType> precision;
  /// Of the result.
  std::optional<DType> dtype;
  /// Of the result. Any sum or move that it takes overlaps the arithmetic.
  std::optional<Layout> layout;
};

/// Such as `einsum("bsm,mh->bsh", x, w)`. The subscripts are letters, none twice in one term, and
/// "->" is needed. Precision and result default to the wider type.
Tensor einsum(std::string_view subscripts, const Tensor& a, const Tensor& b,
              const ProductOptions& options = {});

/// For one or more operands, which are multiplied from the left.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);
inline Tensor einsum(std::string_view subscripts, const Tensor& x) {
  return einsum(subscripts, std::vector{x});
}

struct LinearOptions {
  /// The weight is [outputs, inputs], as a tied embedding table is.
  bool transposed = false;
  /// As in ProductOptions, but both types default to that of `x`: with bf16 activations, f32
  /// weights are rounded as they are packed, and get f32 gradients.
  std::optional<DType> precision;
  std::optional<DType> dtype;
  std::optional<Layout> layout;
};

/// `x * weight + bias`, for `x` of [..., inputs], a weight of [inputs, outputs] and a bias of
/// [outputs]. The bias is added inside the product.
Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const LinearOptions& options = {});

/// op(A) op(B) for matrices, of the wider type, with no sum left pending. If A and B are split
/// along the same axes, so is the result; otherwise its rows are split as op(A)'s, and its columns
/// as op(B)'s. The derivatives take the options' precision and work space, and plan the rest.
Tensor matmul(const Tensor& a, const Tensor& b, const GemmOptions& options = {});

}  // namespace shardmesh
