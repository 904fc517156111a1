#pragma once

#include <filesystem>

#include "run_log.hpp"
#include "settings.hpp"

namespace lm {

/// What the training loop needs to know of a model and its data. Both calls are collective.
class Task {
 public:
  virtual ~Task() = default;

  /// Takes the next batch through `trainer`, and sets `tokens` to how many it had.
  virtual sm::nn::StepReport step(sm::nn::Trainer& trainer, sm::Index& tokens) = 0;
  virtual double validation_loss() const = 0;
  /// What a checkpoint needs besides the trainer's state, such as the place in the data.
  virtual sm::Metadata metadata() const = 0;
};

/// From now on SIGUSR1 makes `run_training` save and stop, and `settings.max_minutes` counts.
void watch_for_stop();

/// Trains up to `settings.steps`, with validation, the log and checkpoints. Only rank 0 has a
/// `log`. `seconds` is the time that earlier starts spent in steps. Collective.
void run_training(const sm::Group& world, const Settings& settings, Task& task,
                  sm::nn::Trainer& trainer, RunLog* log, double seconds);

}  // namespace lm
