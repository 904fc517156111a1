#include <strings.h>

#include <memory>

#include "inputs.hpp"
#include "progress.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/text/training.hpp"
#include "support/command.hpp"
#include "word_counting.hpp"

namespace lm {
namespace {

struct Options {
  std::vector<std::string> files;
  std::string out;
  sm::TrainingOptions training;
  bool cased = false;
};

void train_and_save(const Options& options, const sm::WordCounts& counts) {
  const sm::Vocabulary vocabulary = [&] {
    Progress progress("merging", options.training.size, "pieces");
    return sm::train_vocabulary(counts, options.training,
                                [&](sm::Index size) { progress.update(size); });
  }();
  vocabulary.save(options.out);
  fmt::print("wrote {} pieces to {}\n", vocabulary.size(), options.out);
  if (vocabulary.size() < options.training.size) {
    fmt::print("that is fewer than {}, as no further merge gains more than --min-gain {}\n",
               options.training.size, options.training.min_gain);
  }
}

void check_options(const Options& options) {
  if (strcasecmp(std::filesystem::path(options.out).extension().c_str(), ".json") == 0) {
    throw sm::Error(fmt::format(
        "--out {}: this writes a vocab.txt, and that name would be read as a tokenizer.json",
        options.out));
  }
  check_output(options.out, options.files);
}

int run(const Options& options) {
  if (!sm::launched_as_rank()) {
    check_options(options);
    train_and_save(options, count_words(options.files, word_rules(options.cased)));
    return 0;
  }
  return sm::run_program(program_name, [&](const sm::Group& world) {
    sm::agree(world, [&] {
      if (world.rank() == 0) check_options(options);
    });
    const sm::WordCounts counts = count_words(world, options.files, word_rules(options.cased));
    sm::agree(world, [&] {
      if (world.rank() == 0) train_and_save(options, counts);
    });
  });
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.add_option("files", options->files, "UTF-8 texts; /dev/stdin reads a pipe")->required();
  app.add_option("--size", options->training.size, "The most pieces")
      ->required()
      ->check(CLI::Range(sm::Index{1}, sm::Vocabulary::size_limit));
  app.add_option("--out", options->out, "The vocab.txt to write")->required();
  app.add_flag("--cased", options->cased, "Keep case and accents");
  app.add_option("--min-gain", options->training.min_gain,
                 "Stop once no merge raises the log-likelihood by more than this")
      ->capture_default_str();
  return [options] { return run(*options); };
}

const support::Command command("vocab", "Train a WordPiece vocabulary", setup);

}  // namespace
}  // namespace lm
