#include "moe/feed_forward.hpp"

#include "core/fail.hpp"
#include "moe/checks.hpp"
#include "moe/owned_matrix.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/activation.hpp"
#include "shardmesh/kernels/gemm.hpp"

namespace shardmesh::moe::detail {
namespace {

using kernels::Activation;

template <class Byte>
BasicMatrix<Byte> matrix_of(const BasicView<Byte>& stack, Index expert) {
  const BasicView<Byte> one = stack.block({{expert, 0, 0}, {1, stack.shape[1], stack.shape[2]}});
  return {one.data, one.dtype, one.shape[1], one.shape[2], one.strides[1], one.strides[2]};
}

template <class Byte>
BasicMatrix<Byte> half(const BasicMatrix<Byte>& matrix, Index which) {
  return matrix.col_block(balanced_part({0, matrix.cols}, 2, which));
}

/// The activations. ReLU saves them. The others save what they are a function of, which their
/// derivatives need, and compute them again in `scratch`.
ConstMatrix hidden_of(ExpertKind kind, const ConstMatrix& saved, OwnedMatrix& scratch) {
  if (kind == ExpertKind::relu) return saved;
  scratch = {saved.dtype, saved.rows, kind == ExpertKind::swiglu ? saved.cols / 2 : saved.cols};
  if (kind == ExpertKind::swiglu) {
    kernels::activate_gated(Activation::silu, half(saved, 0), half(saved, 1), scratch);
  } else {
    kernels::activate(Activation::gelu, saved, scratch);
  }
  return scratch;
}

}  // namespace

std::vector<Range> batches_of(std::span<const Index> offsets) {
  const Index experts = std::ssize(offsets) - 1, enough_rows = Index{256} * thread_count();
  std::vector<Range> batches;
  for (Index begin = 0, end = 1; end <= experts; ++end) {
    if (end < experts && offsets[end] - offsets[begin] < enough_rows) continue;
    batches.push_back({begin, end});
    begin = end;
  }
  return batches;
}

std::vector<Task> tasks_of(std::span<const Index> offsets, Range experts) {
  std::vector<Task> tasks;
  for (Index expert = experts.begin; expert < experts.end; ++expert) {
    tasks.push_back({expert, {offsets[expert], offsets[expert + 1]}});
  }
  return tasks;
}

void run_tasks(std::span<const Task> tasks, FunctionRef<void(const Task&)> action) {
  // Reading an expert's weights takes about as long as multiplying this many rows by them.
  constexpr Index weight_cost = 32;
  Index total = 0;
  for (const Task& task : tasks) total += task.rows.size() + weight_cost;
  std::vector<Task> small;
  for (const Task& task : tasks) {
    if ((task.rows.size() + weight_cost) * 2 * thread_count() > total) {
      action(task);
    } else {
      small.push_back(task);
    }
  }
  parallel_for(std::ssize(small), [&](Index index) { action(small[index]); });
}

void require_weights(std::string_view operation, ExpertKind kind, const ExpertWeights& weights,
                     Index experts, Index width) {
  if (weights.out.shape.size() != 3) {
    fail("{}: the shape of the weight 'out' is {}, but must be [{}, hidden, {}]", operation,
         to_string(weights.out.shape), experts, width);
  }
  const Index hidden = weights.out.shape[1];
  require_floats(operation, "the weight 'out'", weights.out, {experts, hidden, width});
  require_floats(operation, "the weight 'in'", weights.in,
                 {experts, width, kind == ExpertKind::swiglu ? 2 * hidden : hidden});
}

void require_gradients(std::string_view operation, const ExpertWeights& weights,
                       const ExpertGradients& gradients) {
  require_floats(operation, "the gradient of 'in'", gradients.in, weights.in.shape);
  require_floats(operation, "the gradient of 'out'", gradients.out, weights.out.shape);
}

void FeedForward::forward(Index expert, const ConstMatrix& inputs, const Matrix& saved,
                          const Matrix& outputs) const {
  if (inputs.rows == 0) return;
  const auto rectify = [](const Matrix& tile, Index, Index) {
    kernels::activate(Activation::relu, tile, tile);
  };
  kernels::gemm(inputs, matrix_of(weights.in, expert), saved,
                {.precision = saved.dtype,
                 .epilogue = kind == ExpertKind::relu ? rectify : kernels::Epilogue()});
  OwnedMatrix scratch;
  kernels::gemm(hidden_of(kind, saved, scratch), matrix_of(weights.out, expert), outputs,
                {.precision = saved.dtype});
}

void FeedForward::backward_data(Index expert, const ConstMatrix& saved,
                                const ConstMatrix& output_gradients, const Matrix& saved_gradients,
                                const Matrix& input_gradients) const {
  if (saved.rows == 0) return;
  const auto through_activation = [&](const Matrix& tile, Index row, Index col) {
    const Range rows{row, row + tile.rows}, cols{col, col + tile.cols};
    if (kind == ExpertKind::swiglu) {
      kernels::activate_gated_backward(Activation::silu, half(saved, 0).block(rows, cols),
                                       half(saved, 1).block(rows, cols), tile, tile,
                                       half(saved_gradients, 1).block(rows, cols));
    } else {
      kernels::activate_backward(kind == ExpertKind::relu ? Activation::relu : Activation::gelu,
                                 saved.block(rows, cols), tile, tile);
    }
  };
  kernels::gemm(output_gradients, matrix_of(weights.out, expert).transposed(),
                kind == ExpertKind::swiglu ? half(saved_gradients, 0) : saved_gradients,
                {.precision = saved.dtype, .epilogue = through_activation});
  kernels::gemm(saved_gradients, matrix_of(weights.in, expert).transposed(), input_gradients,
                {.precision = saved.dtype});
}

void FeedForward::backward_weights(Index expert, const ConstMatrix& inputs,
                                   const ConstMatrix& saved, const ConstMatrix& output_gradients,
                                   const ConstMatrix& saved_gradients,
                                   const ExpertGradients& gradients, double beta) const {
  const kernels::GemmOptions options{.beta = beta, .precision = saved.dtype};
  kernels::gemm(inputs.transposed(), saved_gradients, matrix_of(gradients.in, expert), options);
  OwnedMatrix scratch;
  kernels::gemm(hidden_of(kind, saved, scratch).transposed(), output_gradients,
                matrix_of(gradients.out, expert), options);
}

}  // namespace shardmesh::moe::detail
