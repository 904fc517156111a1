#pragma once

#include <string>
#include <vector>

#include "shardmesh/core/random.hpp"
#include "shardmesh/io/stored_tensors.hpp"
#include "shardmesh/nn/parallelism.hpp"
#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh::nn {

struct ParameterOptions {
  /// Of the activations and the products. With bf16, master weights are f32.
  DType dtype = DType::f32;
  /// Keeps matrices and their gradients in f32 even so, as sums over several passes need.
  bool wide_gradients = false;
  /// Ranks with copies of a matrix each update a share of it, and then send each other the results.
  /// That saves memory and arithmetic, but costs far more traffic than compressed gradients do.
  bool shard_updates = true;
  /// Leaves each rank only that share of the gradient. Compression needs all of it.
  bool scatter_gradients = true;
  /// Of the initial values, which do not depend on the mesh. Without it they are uninitialised, for
  /// a caller that loads them.
  std::optional<std::uint64_t> seed = 0;
};

struct Parameter {
  std::string name;
  /// What the model computes with. It collects the gradient.
  Tensor weights;
  /// What optimisers update and checkpoints hold: this rank's share of `weights`, and the same
  /// memory if their types are the same.
  Tensor master;

  /// The part of `whole`, which is split as `weights` or as `master`, that is split as `master`.
  Tensor share_of(const Tensor& whole) const;
  /// Rounds `master` into this rank's share of `weights`.
  void round() const;
};

/// How a parameter starts: normal, or constant if the deviation is 0.
struct Initial {
  double mean = 0;
  double deviation = 0;
};

/// All parameters of a model. Layers add theirs as they are constructed, best in the order of use.
class Parameters {
 public:
  explicit Parameters(Parallelism parallelism, const ParameterOptions& options = {})
      : parallelism_(std::move(parallelism)), options_(options) {}

  const Parallelism& parallelism() const { return parallelism_; }
  const Mesh& mesh() const { return parallelism_.mesh(); }
  const ParameterOptions& options() const { return options_; }
  const std::vector<Parameter>& all() const { return all_; }
  /// Throws if there is none of that name.
  const Parameter& operator[](std::string_view name) const;
  /// The number of values in all of them.
  Index size() const;

  /// Returns the new parameter's weights, whose values depend on the seed and on `name`. They are
  /// never bf16 if they are a vector, or if `wide` is set. Throws on a name in use. Collective.
  Tensor add(std::string name, const Shape& shape, Layout layout, Initial initial,
             bool wide = false);

  /// The master weights, as "weights/" and each parameter's name.
  NamedTensors state() const;
  /// Reads what `state` gave, on any mesh. Collective.
  void restore(const StoredTensors& stored) const;
  /// Brings all weights up to date after their masters were written. Collective.
  void publish() const;

 private:
  Parallelism parallelism_;
  ParameterOptions options_;
  std::vector<Parameter> all_;
};

}  // namespace shardmesh::nn
