#pragma once

#include <variant>
#include <vector>

#include "shardmesh/io/stored_tensors.hpp"
#include "shardmesh/nn/parameters.hpp"

namespace shardmesh::nn {

/// A learning rate that rises in a line and then falls.
struct Schedule {
  enum class Decay : std::uint8_t { cosine, inverse_sqrt, none };

  double peak = 1e-3;
  Index warmup = 0;  ///< The step at which the peak is reached.
  Decay decay = Decay::none;
  Index steps = 0;  ///< The step at which a cosine reaches a tenth of the peak, to stay there.

  /// Steps count from 1.
  double at(Index step) const;
};

struct AdamW {
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
};

/// Shazeer and Stern's method: no momentum, second moments factored over the last two dimensions,
/// and steps in proportion to each parameter's size. Rates about 1e-2 suit it.
struct Adafactor {
  double decay_power = 0.8;  ///< Step t keeps `1 - t^-decay_power` of the moments.
  double update_clip = 1;    ///< The largest root mean square of an update.
  double least_scale = 1e-3;
};

struct OptimizerOptions {
  std::variant<AdamW, Adafactor> method;
  Schedule rate;
  /// Decoupled, and only for parameters of two or more dimensions.
  double weight_decay = 0.1;
  /// Gradients are scaled down to this global norm; 0 for never.
  double clip = 1;
};

/// Updates master weights. Its state is split as they are.
class Optimizer {
 public:
  /// Takes the parameters that there are now. Throws on an option out of range. Not collective.
  Optimizer(const Parameters& parameters, const OptimizerOptions& options);

  /// Takes step `number`, counted from 1, and clears the gradients. Returns their global norm
  /// before clipping; if that is not finite, nothing is updated. Collective.
  double step(Index number);

  /// The tensors that it carries from step to step, whose names and values do not depend on the
  /// mesh. Write to them to restore a state.
  NamedTensors state() const;

 private:
  struct Entry {
    Parameter parameter;
    NamedTensors moments;
  };

  std::vector<Entry> entries_;
  OptimizerOptions options_;
};

}  // namespace shardmesh::nn
