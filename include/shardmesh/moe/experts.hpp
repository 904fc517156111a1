#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "shardmesh/core/buffer.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::moe {

/// An expert computes `f(x * in) * out`. `gelu` is the tanh form. For `swiglu`, `in` has twice the
/// columns, and f is SiLU of their first half times their second half.
enum class ExpertKind : std::uint8_t { relu, gelu, swiglu };

/// The enumerator's name.
std::string_view to_string(ExpertKind kind);

/// The inverse of `to_string`. Throws on any other name.
ExpertKind parse_expert_kind(std::string_view name);

/// The weights of this rank's experts, or their gradients.
template <class Byte>
struct BasicExpertWeights {
  BasicView<Byte> in;   ///< experts x width x hidden, or x 2 * hidden for `swiglu`.
  BasicView<Byte> out;  ///< experts x hidden x width.
};
using ExpertWeights = BasicExpertWeights<const std::byte>;
using ExpertGradients = BasicExpertWeights<std::byte>;

/// One call of this rank's feed-forward experts, with what its backward needs. Not collective.
class Experts {
 public:
  /// Expert i takes the rows from `offsets[i]` up to `offsets[i + 1]`. Products are computed in the
  /// element type of `inputs`, to which the weights are rounded as they are read.
  Experts(ExpertKind kind, std::span<const Index> offsets, const ConstMatrix& inputs,
          const ExpertWeights& weights, const Matrix& outputs);

  /// Takes the constructor's inputs and weights again, and sets the gradients of both. Those of an
  /// expert without rows are 0.
  void backward(const ConstMatrix& inputs, const ExpertWeights& weights,
                const ConstMatrix& output_gradients, const Matrix& input_gradients,
                const ExpertGradients& weight_gradients) const;

 private:
  ExpertKind kind_;
  std::vector<Index> offsets_;
  Buffer storage_;
  Matrix saved_;
};

}  // namespace shardmesh::moe
