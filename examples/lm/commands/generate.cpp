#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <memory>
#include <numeric>

#include "corpus.hpp"
#include "saved_model.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/command.hpp"

namespace lm {
namespace {

using sm::Index;
using Ids = std::vector<sm::TokenId>;

struct Options {
  std::string checkpoint;
  std::string prompt;
  Ids ids;
  Index tokens = 100;
  double temperature = 0.8;
  Index top_k = 40;
  std::uint64_t seed = 0;
  std::string mesh;
  std::string dtype = "f32";
};

/// `chance` is uniform on [0, 1).
sm::TokenId sample(std::span<const double> logits, const Options& options, double chance) {
  if (!std::all_of(logits.begin(), logits.end(), [](double x) { return std::isfinite(x); })) {
    throw sm::Error("the model's logits are not finite");
  }
  Ids ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const Index wanted = options.temperature == 0 ? 1 : options.top_k;
  if (wanted > 0 && wanted < std::ssize(ids)) {
    std::partial_sort(ids.begin(), ids.begin() + wanted, ids.end(), [&](auto a, auto b) {
      return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
    });
    ids.resize(wanted);
  }
  if (ids.size() == 1) return ids[0];
  const double best = *std::max_element(logits.begin(), logits.end());
  std::vector<double> totals;
  double total = 0;
  for (const sm::TokenId id : ids) {
    totals.push_back(total += std::exp((logits[id] - best) / options.temperature));
  }
  return ids[std::upper_bound(totals.begin(), totals.end() - 1, chance * total) - totals.begin()];
}

/// Appends to `ids`. Every rank draws the same tokens.
void continue_text(const LoadedModel& model, Index words, const Options& options, Ids& ids) {
  const sm::NoGradient no_gradient;
  const sm::nn::Decoder& decoder = model.decoder;
  const Index positions = decoder.config().positions;
  sm::nn::DecoderCache cache = decoder.empty_cache();
  Index unseen = std::min(std::ssize(ids), positions);
  for (Index count = 0; count < options.tokens; ++count, unseen = 1) {
    if (cache[0].length() == positions) {
      // Positions are absolute, so the cache cannot slide: start again from the last half.
      cache = decoder.empty_cache();
      unseen = sm::ceil_div(positions, 2);
    }
    const Batch batch =
        make_batch(model.parameters.parallelism(), Tokens(Ids(ids.end() - unseen, ids.end())),
                   std::array<Index, 1>{0}, unseen);
    const sm::Tensor last =
        slice(decoder(batch.inputs, {}, &cache).values, 1, {unseen - 1, unseen});
    const std::vector<double> logits = to_vector(decoder.logits(last));
    ids.push_back(sample(std::span(logits).first(words), options,
                         sm::RandomKey(options.seed).uniform(count)));
  }
}

void generate(const sm::Group& world, const Options& options) {
  if (!(options.temperature >= 0)) throw sm::Error("--temperature must be at least 0");
  const SavedModel saved(world, options.checkpoint);
  const bool spelt = options.ids.empty();
  if (spelt && !saved.tokenizer()) {
    throw sm::Error("the model has no WordPiece vocabulary; give the prompt as --ids");
  }
  Ids ids = spelt ? saved.tokenizer()->encode(options.prompt) : options.ids;
  // Without a prompt the text starts as if after the end of a sentence.
  const Index hidden = Index{ids.empty()};
  if (ids.empty()) ids = saved.tokenizer()->encode(".");
  Index words = saved.config().vocabulary;
  check_ids(world, Tokens(ids), words, "the prompt");
  if (spelt) words = std::min(words, saved.tokenizer()->vocabulary().size());

  const sm::DType dtype = sm::parse_dtype(options.dtype);
  sm::nn::Workload work = workload_of(saved.config(), 1, dtype);
  work.length = 1;
  continue_text(LoadedModel(saved, make_mesh(world, options.mesh, work), dtype), words, options,
                ids);
  if (world.rank() != 0) return;
  fmt::print("{}\n", spelt ? saved.tokenizer()->decode(std::span(ids).subspan(hidden))
                           : fmt::format("{}", fmt::join(ids, ",")));
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  const CLI::Range count(Index{0}, Index{1} << 24, "");
  app.add_option("--checkpoint", options->checkpoint, "A run's folder, or a Hugging Face GPT-2's")
      ->required();
  CLI::Option* prompt = app.add_option("--prompt", options->prompt, "The text to continue");
  app.add_option("--ids", options->ids, "The same as token ids, such as 464,3139; prints ids too")
      ->delimiter(',')
      ->excludes(prompt);
  app.option_defaults()->always_capture_default();
  app.add_option("--tokens", options->tokens, "How many to add")->check(count);
  app.add_option("--temperature", options->temperature, "0 always takes the likeliest token");
  app.add_option("--top-k", options->top_k, "Draw from this many likeliest; 0 for all")
      ->check(count);
  app.add_option("--seed", options->seed, "Of the draws");
  app.add_option("--mesh", options->mesh, "As for train");
  app.add_option("--dtype", options->dtype, "Of weights and activations")
      ->check(CLI::IsMember({"f32", "bf16"}));
  return [options] {
    return sm::run_program(program_name,
                           [&](const sm::Group& world) { generate(world, *options); });
  };
}

const support::Command command("generate", "Continue a text with a model", setup);

}  // namespace
}  // namespace lm
