#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>

#include "evaluation.hpp"
#include "inputs.hpp"
#include "run_folder.hpp"
#include "saved_model.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/io/checkpoint.hpp"
#include "support/command.hpp"
#include "token_file.hpp"
#include "training_loop.hpp"
#include "word_counting.hpp"

namespace lm {
namespace {

namespace fs = std::filesystem;
namespace nn = sm::nn;
using sm::Index;

/// Predicting the next token of one long text.
class TextTask : public Task {
 public:
  /// `sequences` have been trained on before. `notes` go into each checkpoint.
  TextTask(const Settings& settings, const nn::Decoder& model, nn::Parallelism parallelism,
           Corpus corpus, Index sequences, sm::Metadata notes)
      : settings_(settings),
        model_(model),
        parallelism_(std::move(parallelism)),
        corpus_(std::move(corpus)),
        sequences_(sequences),
        notes_(std::move(notes)) {}

  nn::StepReport step(nn::Trainer& trainer, Index& tokens) override {
    const Index length = settings_.model.positions, batch = settings_.batch;
    const sm::Range all{sequences_, sequences_ + batch};
    const auto objective = [&](Index part, const nn::Mode& mode) {
      const sm::Range own = sm::balanced_part(all, settings_.accumulate, part);
      std::vector<Index> starts;
      for (Index index = own.begin; index < own.end; ++index) {
        starts.push_back(sequence_start(corpus_.training.size(), length, settings_.seed, index));
      }
      const auto [inputs, targets] = make_batch(parallelism_, corpus_.training, starts, length);
      nn::Objective result = model_.objective(inputs, targets, mode);
      result.share = static_cast<double>(own.size()) / static_cast<double>(batch);
      return result;
    };
    nn::StepReport report = trainer.step(settings_.accumulate, objective);
    sequences_ = all.end;
    tokens = batch * length;
    return report;
  }

  double validation_loss() const override {
    return mean_loss(model_, parallelism_, corpus_.validation, settings_.workload().batch,
                     settings_.model.positions);
  }

  sm::Metadata metadata() const override {
    sm::Metadata all = notes_;
    all["sequences"] = std::to_string(sequences_);
    return all;
  }

 private:
  const Settings& settings_;
  const nn::Decoder& model_;
  nn::Parallelism parallelism_;
  Corpus corpus_;
  Index sequences_;
  sm::Metadata notes_;
};

void read_config(const sm::Group& world, CLI::App& app, const std::string& path) {
  std::string text;
  sm::agree(world, [&] {
    if (world.rank() != 0) return;
    constexpr std::streamsize limit = 1 << 20;
    std::ifstream stream(path);
    text.resize(limit);
    text.resize(stream.read(text.data(), limit).gcount());
    if (!stream.eof()) throw sm::Error("cannot read " + path + ", or it is longer than 1 MiB");
  });
  supply(app, parse_config(sm::broadcast_text(world, text, 0), path), path);
}

/// Takes the options that are not given from a model to start from, and throws on those that
/// contradict it.
void inherit_model(CLI::App& app, Settings& settings, const SavedModel& saved,
                   const std::string& folder) {
  const nn::DecoderConfig& config = saved.config();
  supply(app,
         {{"layers", std::to_string(config.layers)},
          {"model", std::to_string(config.width)},
          {"heads", std::to_string(config.heads)},
          {"seq", std::to_string(std::min(config.positions, settings.model.positions))},
          {"experts", std::to_string(config.experts)},
          {"query-layer", config.query_layer ? "true" : "false"}},
         folder);
  settings.model.vocabulary = config.vocabulary;
  nn::DecoderConfig asked = settings.model;
  asked.positions = std::max(asked.positions, config.positions);
  if (asked != config) {
    throw sm::Error(fmt::format("{} holds another model: {}, not {}", folder, to_string(config),
                                to_string(asked)));
  }
}

/// The same for all the options of a run to resume.
void inherit_options(const sm::Group& world, CLI::App& app, Settings& settings,
                     const SavedModel& saved) {
  OptionValues before = parse_config(saved.note("options"), settings.out);
  before.erase("vocab");
  supply(app, before, settings.out);
  OptionValues now = lasting_values(app);
  for (const char* name : {"seq", "optimizer", "vocab-size"}) {
    if (now[name] == before[name]) continue;
    throw sm::Error(fmt::format("{} was trained with --{} {}, not {}", settings.out, name,
                                before[name], now[name]));
  }
  if (settings.mesh.empty() && nn::parse_mesh(saved.note("mesh")).size() == world.size()) {
    settings.mesh = saved.note("mesh");
  }
}

std::optional<sm::Tokenizer> make_tokenizer(const sm::Group& world, const Settings& settings,
                                            const std::optional<SavedModel>& saved) {
  std::optional<sm::Tokenizer> tokenizer = saved ? saved->tokenizer() : std::nullopt;
  std::string vocabulary = settings.vocab;
  if (vocabulary.empty() && !is_token_file(settings.text) && !saved) {
    vocabulary = fs::path(settings.out) / "vocab.txt";
    const sm::WordCounts words =
        count_words(world, {&settings.text, 1}, word_rules(settings.cased));
    sm::agree(world, [&] {
      try {
        if (world.rank() == 0) train_vocabulary(words, {settings.vocab_size}).save(vocabulary);
      } catch (const sm::Error& error) {
        throw sm::Error(
            fmt::format("cannot learn a vocabulary from {}: {}", settings.text, error.what()));
      }
    });
  }
  sm::agree(world, [&] {
    if (vocabulary.empty()) return;
    const sm::Tokenizer given = load_tokenizer(vocabulary, settings.cased);
    if (tokenizer && tokenizer->vocabulary().pieces() != given.vocabulary().pieces()) {
      throw sm::Error(vocabulary + " is not the vocabulary that the model was trained with");
    }
    if (!tokenizer) tokenizer = given;
  });
  if (tokenizer && settings.cased && tokenizer->rules().lowercase) {
    throw sm::Error("--cased contradicts the model's vocabulary, which lowercases");
  }
  if (!tokenizer && !is_token_file(settings.text)) {
    throw sm::Error("the model has no WordPiece vocabulary; give --text as a .npy of token ids");
  }
  return tokenizer;
}

/// Tokenizes a text into the run's folder, unless `reuse` finds that done.
Tokens read_tokens(const sm::Group& world, const Settings& settings,
                   const std::optional<sm::Tokenizer>& tokenizer, bool reuse) {
  const bool ready = is_token_file(settings.text);
  const fs::path path = ready ? fs::path(settings.text) : fs::path(settings.out) / tokens_name;
  sm::agree(world, [&] {
    if (ready || world.rank() != 0 || (reuse && fs::exists(path))) return;
    TokenFileWriter file(path);
    tokenize_file(settings.text, *tokenizer, [&](auto ids) { file.append(ids); });
    file.commit();
  });
  Tokens tokens;
  sm::agree(world, [&] { tokens = Tokens::map(path); });
  if (Corpus(tokens).training.size() <= settings.model.positions) {
    throw sm::Error(
        fmt::format("{} has {} tokens: too few for a sequence of {} (--seq) and a "
                    "validation set",
                    settings.text, tokens.size(), settings.model.positions));
  }
  return tokens;
}

/// Finds the faults that need no text to show, before that is read.
void check_options(const sm::Group& world, Settings settings) {
  if (settings.text.empty()) throw sm::Error("--text is required");
  if (settings.accumulate > settings.batch) throw sm::Error("--accumulate is more than --batch");
  settings.model.vocabulary = 1;
  require_valid(settings.model);
  make_mesh(world, settings.mesh, settings.workload());
  settings.trainer_options();
}

void train(const sm::Group& world, CLI::App& app, Settings& settings) {
  if (!settings.config.empty()) read_config(world, app, settings.config);
  if (settings.out.empty()) throw sm::Error("--out is required");
  RunFolder folder(world, settings.out, settings.resume);
  const bool resumes = has_checkpoint(world, fs::path(settings.out) / checkpoint_name);
  std::optional<SavedModel> saved;
  if (resumes || !settings.init.empty()) {
    const std::string& source = resumes ? settings.out : settings.init;
    saved.emplace(world, source);
    if (resumes) inherit_options(world, app, settings, *saved);
    inherit_model(app, settings, *saved, source);
  }
  check_options(world, settings);

  std::string text_hash;
  sm::agree(world, [&] {
    if (world.rank() != 0) return;
    text_hash = std::to_string(fingerprint(settings.text));
    if (!resumes || text_hash == saved->note("text")) return;
    throw sm::Error(
        fmt::format("{} is not the text that {} was trained on; to go on with other "
                    "text, start a new run with --init",
                    settings.text, settings.out));
  });
  const std::optional<sm::Tokenizer> tokenizer = make_tokenizer(world, settings, saved);
  const Tokens tokens = read_tokens(world, settings, tokenizer, resumes);
  Index& words = settings.model.vocabulary;
  if (!saved && tokenizer) words = tokenizer->vocabulary().size();
  const Index limit = words > 0 ? words : sm::Vocabulary::size_limit;
  words = std::max(words, check_ids(world, tokens, limit, settings.text));
  const nn::DecoderConfig config = saved ? saved->config() : settings.model;

  // Each value has at least a master and a gradient, and with AdamW two moments.
  require_room(config, settings.optimizer == "adamw" ? 16 : 8, world);
  const nn::Parallelism parallelism(make_mesh(world, settings.mesh, settings.workload()),
                                    settings.shard_weights);
  nn::ParameterOptions storage = settings.parameter_options();
  if (saved) storage.seed.reset();
  nn::Parameters parameters(parallelism, storage);
  const nn::Decoder model(parameters, config);
  nn::Trainer trainer(parameters, settings.trainer_options());
  if (resumes) trainer.restore(*saved->checkpoint());
  if (saved && !resumes) saved->load(parameters);

  OptionValues options = lasting_values(app);
  options["text"] = fs::absolute(settings.text);
  sm::Metadata notes = describe(config, tokenizer);
  notes["options"] =
      nlohmann::json(options).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  notes["mesh"] = to_string(parallelism.mesh().shape());
  notes["text"] = text_hash;
  TextTask task(settings, model, parallelism, Corpus(tokens),
                resumes ? std::stoll(saved->note("sequences")) : 0, notes);
  sm::agree(world, [&] {
    if (world.rank() != 0) return;
    folder.log()->trim(trainer.steps());
    fmt::print("{}; {:.3g} million parameters\n{} tokens; mesh {}; {}\n", to_string(config),
               parameters.size() / 1e6, tokens.size(), notes["mesh"], settings.dtype);
  });
  run_training(world, settings, task, trainer, folder.log(),
               resumes ? std::stod(saved->note("seconds")) : 0);
}

std::function<int()> setup(CLI::App& app) {
  const auto settings = std::make_shared<Settings>();
  add_options(app, *settings);
  return [settings, &app] {
    watch_for_stop();
    return sm::run_program(program_name,
                           [&](const sm::Group& world) { train(world, app, *settings); });
  };
}

const support::Command command("train", "Train a language model on a text", setup);

}  // namespace
}  // namespace lm
