#include <cmath>
#include <memory>

#include "evaluation.hpp"
#include "inputs.hpp"
#include "run_folder.hpp"
#include "saved_model.hpp"
#include "settings.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/io/npy.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "support/command.hpp"

namespace lm {
namespace {

using sm::Index;

struct Options {
  std::string checkpoint;
  std::string text;
  std::string mesh;
  std::string dtype = "f32";
  std::string logits;
  Index batch = 0;
  bool json = false;
};

Tokens tokens_to_score(const Options& options, const SavedModel& saved) {
  if (options.text.empty()) {
    if (!saved.checkpoint()) throw sm::Error("--text is required for a Hugging Face model");
    const std::string text = parse_config(saved.note("options"), options.checkpoint)["text"];
    return Corpus(Tokens::map(is_token_file(text)
                                  ? std::filesystem::path(text)
                                  : std::filesystem::path(options.checkpoint) / tokens_name))
        .validation;
  }
  if (is_token_file(options.text)) return Tokens::map(options.text);
  if (!saved.tokenizer()) {
    throw sm::Error("the model has no WordPiece vocabulary; give --text as a .npy of token ids");
  }
  std::vector<sm::TokenId> all;
  tokenize_file(options.text, *saved.tokenizer(),
                [&](auto ids) { all.insert(all.end(), ids.begin(), ids.end()); });
  return Tokens(std::move(all));
}

void evaluate(const sm::Group& world, const Options& options) {
  const SavedModel saved(world, options.checkpoint);
  Tokens tokens;
  sm::agree(world, [&] {
    if (world.size() > 1 && !options.text.empty()) require_regular_file(options.text);
    if (world.rank() == 0 && !options.logits.empty())
      check_output(options.logits, {&options.text, 1});
    tokens = tokens_to_score(options, saved);
  });
  if (tokens.size() < 2) {
    throw sm::Error(
        fmt::format("{} has {} tokens, and scoring needs two", options.text, tokens.size()));
  }
  check_ids(world, tokens, saved.config().vocabulary, options.text);
  const sm::DType dtype = sm::parse_dtype(options.dtype);
  const Index batch = options.batch > 0
                          ? options.batch
                          : world.size() * sm::ceil_div(2048, saved.config().positions);
  const LoadedModel model(
      saved, make_mesh(world, options.mesh, workload_of(saved.config(), batch, dtype)), dtype);
  const sm::nn::Parallelism& parallelism = model.parameters.parallelism();
  const Index length = std::min(saved.config().positions, tokens.size());
  if (!options.logits.empty()) {
    const sm::NoGradient no_gradient;
    const Batch first = make_batch(parallelism, tokens, std::array<Index, 1>{0}, length);
    save_npy(model.decoder.logits(model.decoder(first.inputs).values), options.logits);
  }
  const double loss = mean_loss(model.decoder, parallelism, tokens, batch, length);
  if (!std::isfinite(loss)) throw sm::Error(fmt::format("the loss is {}", loss));
  if (world.rank() != 0) return;
  if (options.json) return fmt::print("{{\"loss\":{},\"tokens\":{}}}\n", loss, tokens.size() - 1);
  fmt::print("loss {:.4f}, perplexity {:.2f}, over {} tokens\n", loss, std::exp(loss),
             tokens.size() - 1);
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.option_defaults()->always_capture_default();
  app.add_option("--checkpoint", options->checkpoint, "A run's folder, or a Hugging Face GPT-2's")
      ->required();
  app.add_option("--text", options->text,
                 "Text or a .npy of ids; by default the run's validation set");
  app.add_option("--batch", options->batch, "Sequences in one pass; 0 for about 2048 tokens a rank")
      ->check(CLI::Range(Index{0}, Index{1} << 24, ""));
  app.add_option("--mesh", options->mesh, "As for train");
  app.add_option("--dtype", options->dtype, "Of weights and activations")
      ->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--logits", options->logits,
                 "Write the first sequence's logits to this .npy file");
  app.add_flag("--json", options->json, "Print a JSON object");
  return [options] {
    return sm::run_program(program_name,
                           [&](const sm::Group& world) { evaluate(world, *options); });
  };
}

const support::Command command("eval", "Print a model's loss on a text", setup);

}  // namespace
}  // namespace lm
