#include "shardmesh/moe/experts.hpp"

#include <algorithm>

#include "core/names.hpp"
#include "moe/checks.hpp"
#include "moe/feed_forward.hpp"
#include "moe/owned_matrix.hpp"

namespace shardmesh::moe {

using detail::require_floats;
using detail::Task;

namespace {

constexpr std::string_view kind_names[] = {"relu", "gelu", "swiglu"};

}  // namespace

std::string_view to_string(ExpertKind kind) { return kind_names[static_cast<int>(kind)]; }

ExpertKind parse_expert_kind(std::string_view name) {
  return parse_name<ExpertKind>("kind of expert", kind_names, name);
}

Experts::Experts(ExpertKind kind, std::span<const Index> offsets, const ConstMatrix& inputs,
                 const ExpertWeights& weights, const Matrix& outputs)
    : kind_(kind), offsets_(offsets.begin(), offsets.end()) {
  constexpr std::string_view operation = "moe experts";
  if (offsets.empty() || offsets.front() != 0 || !std::is_sorted(offsets.begin(), offsets.end())) {
    fail("{}: the offsets must begin with 0 and never fall", operation);
  }
  const Index experts = std::ssize(offsets) - 1, rows = offsets.back();
  require_floats(operation, "the inputs", inputs, {rows, inputs.cols});
  require_floats(operation, "the outputs", outputs, {rows, inputs.cols});
  detail::require_weights(operation, kind, weights, experts, inputs.cols);

  storage_ = Buffer(rows * weights.in.shape[2] * size_of(inputs.dtype));
  saved_ = storage_.matrix(inputs.dtype, rows, weights.in.shape[2]);
  const detail::FeedForward network{kind, weights};
  run_tasks(detail::tasks_of(offsets, {0, experts}), [&](const Task& task) {
    network.forward(task.expert, inputs.row_block(task.rows), saved_.row_block(task.rows),
                    outputs.row_block(task.rows));
  });
}

void Experts::backward(const ConstMatrix& inputs, const ExpertWeights& weights,
                       const ConstMatrix& output_gradients, const Matrix& input_gradients,
                       const ExpertGradients& weight_gradients) const {
  constexpr std::string_view operation = "moe experts backward";
  const Index experts = std::ssize(offsets_) - 1;
  const Shape shape{saved_.rows, inputs.cols};
  require_floats(operation, "the inputs", inputs, shape);
  require_floats(operation, "the outputs' gradients", output_gradients, shape);
  require_floats(operation, "the inputs' gradients", input_gradients, shape);
  detail::require_weights(operation, kind_, weights, experts, inputs.cols);
  require_floats(operation, "the weight 'in'", weights.in, {experts, inputs.cols, saved_.cols});
  detail::require_gradients(operation, weights, weight_gradients);

  const detail::FeedForward network{kind_, weights};
  run_tasks(detail::tasks_of(offsets_, {0, experts}), [&](const Task& task) {
    const ConstMatrix saved = saved_.row_block(task.rows);
    const ConstMatrix incoming = output_gradients.row_block(task.rows);
    const detail::OwnedMatrix saved_gradients(saved.dtype, saved.rows, saved.cols);
    network.backward_data(task.expert, saved, incoming, saved_gradients,
                          input_gradients.row_block(task.rows));
    network.backward_weights(task.expert, inputs.row_block(task.rows), saved, incoming,
                             saved_gradients, weight_gradients, 0);
  });
}

}  // namespace shardmesh::moe
