#include "settings.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "shardmesh/core/error.hpp"

namespace lm {
namespace {

namespace nn = sm::nn;
using sm::Index;

/// The group of the options that hold for one start alone.
constexpr const char* passing = "This start";

CLI::Range at_least(Index least) { return {least, Index{1} << 40, ""}; }

/// As on a command line, where a count such as 1e4 has to be written out.
std::string spelling(const nlohmann::json& value) {
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void add_model_options(CLI::App& app, Settings& s) {
  app.option_defaults()->group("Text");
  app.add_option("--text", s.text, "UTF-8 text, or a .npy file of token ids (required)");
  app.add_option("--vocab", s.vocab, "A vocab.txt or tokenizer.json; by default one is trained");
  app.add_option("--vocab-size", s.vocab_size, "The most pieces to train")->check(at_least(1));
  app.add_flag("--cased", s.cased, "Keep case and accents");

  app.option_defaults()->group("Model");
  app.add_option("--layers", s.model.layers, "Transformer blocks");
  app.add_option("--model", s.model.width, "The width");
  app.add_option("--heads", s.model.heads, "Attention heads");
  app.add_option("--seq", s.model.positions, "Tokens in a sequence")->check(at_least(1));
  app.add_option("--experts", s.model.experts, "Experts in every second block");
  app.add_flag("--query-layer", s.model.query_layer, "Make the last block a query layer");
}

void add_training_options(CLI::App& app, Settings& s) {
  app.option_defaults()->group("Training");
  app.add_option("--steps", s.steps, "The last step")->check(at_least(1));
  app.add_option("--batch", s.batch, "Sequences in a step, on all ranks together")
      ->check(CLI::Range(Index{1}, Index{1} << 24, ""));
  app.add_option("--accumulate", s.accumulate, "Take a batch in this many passes")
      ->check(at_least(1));
  app.add_option("--seed", s.seed, "Of the weights, the order of the text, dropout and routing");
  app.add_option("--dtype", s.dtype, "Of activations and products; master weights are f32")
      ->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--optimizer", s.optimizer, "The update rule")
      ->check(CLI::IsMember({"adamw", "adafactor"}));
  app.add_option("--rate", s.rate, "The peak learning rate; 0 means 0.001, or 0.01 for adafactor");
  app.add_option("--warmup", s.warmup, "Steps until the peak")->check(at_least(0));
  app.add_option("--decay", s.decay, "How the rate falls after that")
      ->check(CLI::IsMember({"cosine", "inverse-sqrt", "none"}));
  app.add_option("--weight-decay", s.weight_decay, "Decoupled, for matrices");
  app.add_option("--clip", s.clip, "The largest gradient norm; 0 for any");
  app.add_option("--dropout", s.dropout, "Of embeddings and of each block's two results");
  app.add_option("--balance", s.balance, "The weight of the experts' balance loss");
  app.add_flag("--recompute", s.recompute, "Run each block again in the backward pass");
  app.add_flag("--shard-weights", s.shard_weights, "Split the weights along data and expert too");
  app.add_option("--compress", s.compress,
                 "Gradients travel as dense, bf16, unbiased, topk or uniform");
  app.add_option("--density", s.density, "The share of values that the last three send");
  app.add_flag("--shard-optimizer", s.shard_optimizer, "Split its state even with --compress");
  app.add_option("--save-every", s.save_every, "Steps between checkpoints")->check(at_least(1));
  app.add_option("--eval-every", s.eval_every, "Steps between validations")->check(at_least(1));
}

}  // namespace

nn::ParameterOptions Settings::parameter_options() const {
  return {.dtype = sm::parse_dtype(dtype),
          .wide_gradients = accumulate > 1,
          .shard_updates = compress == "dense" || shard_optimizer,
          .scatter_gradients = compress == "dense",
          .seed = seed};
}

nn::TrainerOptions Settings::trainer_options() const {
  using enum nn::Schedule::Decay;
  const bool adam = optimizer == "adamw";
  const double usual_rate = adam ? 1e-3 : 1e-2;
  nn::OptimizerOptions update{.rate = {rate != 0 ? rate : usual_rate, warmup, none, steps},
                              .weight_decay = weight_decay,
                              .clip = clip};
  if (decay != "none") update.rate.decay = decay == "cosine" ? cosine : inverse_sqrt;
  if (!adam) update.method = nn::Adafactor{};
  return {update, sm::parse_gradient_method(compress, density), dropout, recompute, balance, seed};
}

nn::Workload Settings::workload() const {
  nn::Workload work = workload_of(model, sm::ceil_div(batch, accumulate), sm::parse_dtype(dtype));
  // A sparse value takes about six bytes with its index.
  const double bytes = compress == "bf16" ? 2 : 6 * density;
  if (compress != "dense") work.gradient_share = bytes / static_cast<double>(size_of(work.dtype));
  if (compress != "dense" && shard_optimizer) work.gradient_share += 0.5;
  work.gradient_share /= static_cast<double>(accumulate);
  return work;
}

void add_options(CLI::App& app, Settings& s) {
  app.option_defaults()->always_capture_default()->group(passing);
  app.add_option("--out", s.out, "The run's folder (required)");
  app.add_option("--config", s.config, "A JSON object of options; the command line wins");
  app.add_option("--init", s.init, "Start from this Hugging Face GPT-2 folder");
  app.add_option("--mesh", s.mesh, "Sizes of data, expert, x and y, such as data=2,y=2");
  app.add_flag("--resume", s.resume, "Go on from the folder's checkpoint, with its options");
  app.add_option("--max-minutes", s.max_minutes, "Save and stop after this long; 0 for never")
      ->check(CLI::NonNegativeNumber.description(""));
  add_model_options(app, s);
  add_training_options(app, s);
}

void supply(CLI::App& app, const OptionValues& values, const std::string& source) {
  for (const auto& [name, value] : values) {
    CLI::Option* const option = app.get_option_no_throw("--" + name);
    if (option == nullptr || name == "config" || name == "help") {
      throw sm::Error(fmt::format("{}: '{}' is not an option of train", source, name));
    }
    if (!option->empty()) continue;
    try {
      option->add_result(value)->run_callback();
    } catch (const CLI::Error& error) {
      throw sm::Error(fmt::format("{}: {}", source, error.what()));
    }
  }
}

OptionValues parse_config(const std::string& text, const std::string& source) {
  using Json = nlohmann::json;
  OptionValues values;
  std::string name;
  const auto take = [&](int depth, Json::parse_event_t event, const Json& item) {
    using enum Json::parse_event_t;
    if (depth == 0 && (event == object_start || event == object_end)) return true;
    if (event == key) {
      name = item;
    } else if (depth == 0) {
      throw sm::Error(source + " must be a JSON object of options");
    } else if (event != value || item.is_null()) {
      throw sm::Error(
          fmt::format("{}: '{}' must be a string, a number, true or false", source, name));
    } else if (!values.emplace(name, spelling(item)).second) {
      throw sm::Error(fmt::format("{} gives '{}' twice", source, name));
    }
    return true;
  };
  try {
    std::ignore = Json::parse(text, take, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    throw sm::Error(fmt::format("{} is not JSON in UTF-8: {}", source, error.what()));
  }
  return values;
}

OptionValues lasting_values(const CLI::App& app) {
  OptionValues values;
  for (const CLI::Option* option : app.get_options()) {
    const std::string value =
        option->empty() ? option->get_default_str() : option->results().back();
    if (option->get_group() == passing || option == app.get_help_ptr() || value.empty()) continue;
    values[option->get_lnames()[0]] = value;
  }
  return values;
}

}  // namespace lm
