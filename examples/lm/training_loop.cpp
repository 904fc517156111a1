#include "training_loop.hpp"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>

#include "saved_model.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/error.hpp"

namespace lm {
namespace {

using sm::Index;
using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

std::atomic<bool> signalled = false;
Clock::time_point started;

double seconds_since(Clock::time_point then) {
  return std::chrono::duration<double>(Clock::now() - then).count();
}

Json log_entry(Index step, const sm::nn::StepReport& report) {
  Json entry{{"step", step},
             {"loss", report.loss},
             {"grad_norm", report.gradient_norm},
             {"rate", report.rate}};
  for (const sm::moe::Load& load : report.loads) {
    entry["expert_load"].push_back(load.routes);
    entry["dropped"].push_back(load.dropped);
  }
  return entry;
}

/// Prints a line for the first step, for each validation, and every ten seconds between.
class Reporter {
 public:
  explicit Reporter(Index last_step) : last_step_(last_step) {}

  void show(const Json& entry) {
    const bool validated = entry.contains("validation_loss");
    if (++steps_ > 1 && !validated && seconds_since(shown_) < 10) return;
    shown_ = Clock::now();
    const Index step = entry["step"];
    const Index left = std::llround(seconds_since(began_) / steps_ * (last_step_ - step));
    fmt::print("step {:>{}} of {}  loss {:.3f}  {:.0f} tokens/s  {}:{:02}:{:02} left{}\n", step,
               std::to_string(last_step_).size(), last_step_, entry["loss"].get<double>(),
               entry["tokens_per_second"].get<double>(), left / 3600, left / 60 % 60, left % 60,
               validated
                   ? fmt::format("  validation {:.3f}", entry["validation_loss"].get<double>())
                   : "");
    std::fflush(stdout);
  }

 private:
  Index last_step_;
  Index steps_ = 0;
  Clock::time_point began_ = Clock::now(), shown_;
};

}  // namespace

void watch_for_stop() {
  started = Clock::now();
  std::signal(SIGUSR1, [](int) { signalled = true; });
}

void run_training(const sm::Group& world, const Settings& settings, Task& task,
                  sm::nn::Trainer& trainer, RunLog* log, double seconds) {
  const auto folder = std::filesystem::path(settings.out) / checkpoint_name;
  Reporter reporter(settings.steps);
  for (bool stops = trainer.steps() >= settings.steps; !stops;) {
    const auto began = Clock::now();
    const sm::Counters before = sm::comm_counters();
    Index tokens = 0;
    const sm::nn::StepReport report = task.step(trainer, tokens);
    const double took = seconds_since(began);
    const bool late =
        settings.max_minutes > 0 && seconds_since(started) > 60 * settings.max_minutes;
    Index greatest[] = {(sm::comm_counters() - before).bytes_sent, Index{late || signalled}};
    sm::all_reduce(world, std::span(greatest), sm::Combine::max);

    const Index step = trainer.steps();
    Json entry = log_entry(step, report);
    entry["seconds"] = seconds += took;
    entry["tokens_per_second"] = std::round(static_cast<double>(tokens) / took);
    entry["bytes_sent"] = greatest[0];
    stops = greatest[1] != 0 || step == settings.steps;
    const bool saves = stops || step % settings.save_every == 0;
    const bool validates = saves || step % settings.eval_every == 0;
    if (validates) {
      // The step's own loss came before its update, so this is what shows the weights fit to save.
      const double loss = task.validation_loss();
      if (!std::isfinite(loss)) {
        throw sm::Error(fmt::format("the validation loss is {} after step {}", loss, step));
      }
      entry["validation_loss"] = loss;
    }
    sm::agree(world, [&] {
      if (log == nullptr) return;
      log->append(entry);
      reporter.show(entry);
      if (validates) log->draw();
      if (saves) log->sync();
    });
    if (!saves) continue;
    sm::Metadata metadata = task.metadata();
    metadata["seconds"] = fmt::to_string(seconds);
    trainer.save(folder, metadata);
  }
  if (log == nullptr) return;
  fmt::print("step {} is saved in {}{}\n", trainer.steps(), settings.out,
             trainer.steps() < settings.steps ? "; go on with --resume" : "");
}

}  // namespace lm
