#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/moe/experts.hpp"

// The experts' arithmetic, in steps that the layer can put between its transfers.
namespace shardmesh::moe::detail {

/// Some of one expert's rows.
struct Task {
  Index expert;
  Range rows;
};

/// Cuts the experts into runs with enough rows to occupy all threads, and few enough to stay in
/// cache from one step to the next.
std::vector<Range> batches_of(std::span<const Index> offsets);

/// All rows of each of `experts`.
std::vector<Task> tasks_of(std::span<const Index> offsets, Range experts);

/// Runs small tasks side by side, and large ones in turn so that their products use all threads.
void run_tasks(std::span<const Task> tasks, FunctionRef<void(const Task&)> action);

/// Throws unless `weights` are those of `experts` experts of this kind, for tokens of `width`.
void require_weights(std::string_view operation, ExpertKind kind, const ExpertWeights& weights,
                     Index experts, Index width);

/// Throws unless `gradients` have the shapes of `weights`.
void require_gradients(std::string_view operation, const ExpertWeights& weights,
                       const ExpertGradients& gradients);

/// Each call works on some rows of one expert. `saved` and `saved_gradients` have the columns of
/// the weight `in`, and the type that the products are computed in.
struct FeedForward {
  ExpertKind kind;
  const ExpertWeights& weights;

  void forward(Index expert, const ConstMatrix& inputs, const Matrix& saved,
               const Matrix& outputs) const;

  /// Sets `saved_gradients`, those of `inputs * in`, and from them `input_gradients`.
  void backward_data(Index expert, const ConstMatrix& saved, const ConstMatrix& output_gradients,
                     const Matrix& saved_gradients, const Matrix& input_gradients) const;

  /// Sets the expert's gradients to those of these rows, plus `beta` times what was there.
  void backward_weights(Index expert, const ConstMatrix& inputs, const ConstMatrix& saved,
                        const ConstMatrix& output_gradients, const ConstMatrix& saved_gradients,
                        const ExpertGradients& gradients, double beta) const;
};

}  // namespace shardmesh::moe::detail
