#pragma once

#include <memory>
#include <vector>

#include "shardmesh/sparse/gradient_reducer.hpp"

namespace shardmesh {

struct BucketOptions {
  /// Whether the result is the mean over the ranks, or the sum.
  bool average = true;
  /// Neighbouring gradients are copied together into buckets of up to this size. One of a quarter
  /// of it or more is a bucket by itself, and is not copied.
  Index bucket_bytes = Index{1} << 20;
  /// The type in which buckets are reduced. Gradients of another type are converted.
  DType dtype = DType::f32;
  ReducerOptions reducer;
};

/// Reduces a model's gradients while the backward pass still produces them.
///
/// In each step, `add` every gradient when it is ready, then `wait`. A bucket starts when it and
/// all buckets before it are full, so ranks may add in different orders. Transfers advance inside
/// the library's own arithmetic; call `poll` now and then during any other.
class BucketedReducer {
 public:
  /// `lengths` has one entry for each gradient, best in the order in which they become ready.
  /// Collective. Throws on every rank if an argument is out of range or differs between ranks.
  BucketedReducer(const Group& group, const GradientMethod& method,
                  const std::vector<Index>& lengths, const BucketOptions& options = {});
  BucketedReducer(BucketedReducer&&) noexcept;
  BucketedReducer& operator=(BucketedReducer&&) noexcept;
  /// Abandons an unfinished step, without blocking.
  ~BucketedReducer();

  /// Hands over gradient number `index`, of any shape and strides, which is not to be touched until
  /// the step ends. Does not block. It may start a collective, so if ranks add in different orders
  /// they must start no other collective together before `wait`.
  void add(Index index, const View& gradient);
  /// Advances the transfers without blocking, and says whether every gradient has its result.
  bool poll();
  /// Ends the step: each added gradient then holds its result. One that this rank has not added
  /// counts as zeros, and its result is dropped. Collective.
  void wait();

  Index bucket_count() const;
  /// Totals of the last finished step.
  const ReductionStats& stats() const;

  /// As for a GradientReducer. The residual runs through the gradients in order, so it does not
  /// depend on the size of the buckets.
  ReducerState state() const;
  void restore(const ReducerState& saved);

 private:
  class Buckets;
  std::unique_ptr<Buckets> buckets_;
};

}  // namespace shardmesh
