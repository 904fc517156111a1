#pragma once

#include <map>
#include <string>

#include "program.hpp"
#include "shardmesh/nn/decoder.hpp"
#include "shardmesh/nn/trainer.hpp"

namespace CLI {
class App;
}

namespace lm {

/// The options of `train`.
struct Settings {
  std::string text;
  std::string vocab;
  sm::Index vocab_size = 4096;
  bool cased = false;
  sm::nn::DecoderConfig model{.positions = 128, .layers = 4, .width = 256, .heads = 4};

  sm::Index steps = 1000;
  sm::Index batch = 16;
  sm::Index accumulate = 1;
  std::uint64_t seed = 0;
  std::string dtype = "f32";
  std::string optimizer = "adamw";
  double rate = 0;  ///< 0 for the optimiser's usual one.
  sm::Index warmup = 50;
  std::string decay = "cosine";
  double weight_decay = 0.1;
  double clip = 1;
  double dropout = 0;
  double balance = 0.01;
  bool recompute = false;
  bool shard_weights = false;
  std::string compress = "dense";
  bool shard_optimizer = false;
  double density = 0.01;
  sm::Index save_every = 500;
  sm::Index eval_every = 100;

  std::string out;
  std::string config;
  std::string init;
  std::string mesh;
  bool resume = false;
  double max_minutes = 0;

  sm::nn::ParameterOptions parameter_options() const;
  sm::nn::TrainerOptions trainer_options() const;
  sm::nn::Workload workload() const;
};

/// Values of options by their long names, without the dashes.
using OptionValues = std::map<std::string, std::string>;

/// Ties a command's options to `settings`.
void add_options(CLI::App& app, Settings& settings);

/// Sets those options that have no value yet. Throws, naming `source`, on an unknown name or a
/// value out of range.
void supply(CLI::App& app, const OptionValues& values, const std::string& source);

/// Reads a JSON object of options, from the contents of the file `source`.
OptionValues parse_config(const std::string& text, const std::string& source);

/// The values, given or not, of the options that a resumed run inherits.
OptionValues lasting_values(const CLI::App& app);

}  // namespace lm
