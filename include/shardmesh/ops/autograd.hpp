#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"

// Reverse-mode differentiation of global tensors. Operations on a parameter, or on what came from
// one, are recorded. Do not write to a tensor between its use in an operation and the backward
// pass.
namespace shardmesh {

class ParameterReducer;

/// A tensor over the same elements that collects a gradient of its type. The gradient has its
/// layout too, unless another is given: one split along the data axes is reduce-scattered there.
/// Throws unless the type is floating-point and no sum is pending. Not collective.
Tensor parameter(const Tensor& values, const std::optional<Layout>& gradient_layout = {});

/// The sum of a parameter's gradients since it was last cleared, dense; none if no backward pass
/// has reached it. Collective only if a pass with `reduce = false` has left it unfinished.
std::optional<Tensor> gradient(const Tensor& parameter);

/// Frees a parameter's gradient, so the next pass writes it instead of adding. Not collective.
void clear_gradient(const Tensor& parameter);

/// The same elements, with no history.
inline Tensor detach(const Tensor& tensor) { return tensor.with_history({}); }

/// While it lives, this thread's operations record nothing.
class NoGradient {
 public:
  NoGradient();
  NoGradient(const NoGradient&) = delete;
  NoGradient& operator=(const NoGradient&) = delete;
  ~NoGradient();

 private:
  std::uint8_t outer_;
};

struct BackwardOptions {
  /// The gradient of the tensor. Without it the tensor has one element, whose gradient is 1.
  std::optional<Tensor> seed;
  /// Whether the parameters' gradients are summed across ranks. Set it false for all but the last
  /// of several accumulated passes: until then each rank adds to its own terms.
  bool reduce = true;
  /// Sums the gradients of its parameters. Others are summed one by one, exactly. Either way the
  /// transfers overlap the rest of the pass.
  ParameterReducer* reducer = nullptr;
};

/// Adds the derivatives of `result` to the gradients of the parameters that it came from, and frees
/// what the operations saved as it passes them, so it can pass each only once. Collective. If it
/// throws, clear the gradients before the next pass.
void backward(const Tensor& result, const BackwardOptions& options = {});

/// `function(input)`, but nothing in between is saved: the backward pass calls it again. It must do
/// the same both times, and what it refers to must last until then. Parameters and other tensors
/// that it captures get their gradients. Collective.
Tensor recompute(std::function<Tensor(const Tensor&)> function, const Tensor& input);

/// The same for several inputs and results.
std::vector<Tensor> recompute(
    std::function<std::vector<Tensor>(const std::vector<Tensor>&)> function,
    std::vector<Tensor> inputs);

}  // namespace shardmesh
