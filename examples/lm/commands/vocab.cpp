#include <algorithm>
#include <memory>

#include "inputs.hpp"
#include "progress.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/text/reader.hpp"
#include "shardmesh/text/training.hpp"
#include "support/command.hpp"

namespace lm {
namespace {

struct Options {
  std::vector<std::string> files;
  std::string out;
  sm::TrainingOptions training;
  bool cased = false;
};

/// Counts one of `parts` parts of each file.
sm::WordCounts count_words(const Options& options, int part, int parts) {
  // Each thread has a table of its own, so more of them would cost more memory than they save time.
  constexpr int most_tables = 8;
  std::vector<sm::WordCounts> tables;
  while (std::ssize(tables) < std::min(sm::thread_count(), most_tables)) {
    tables.emplace_back(word_rules(options.cased));
  }
  const auto count = [&](sm::Index index, std::string_view text) { tables[index].add_text(text); };
  Progress progress("counting words", total_bytes(options.files) / 1e6, "MB", part == 0);
  sm::Index done = 0;
  for (const std::string& file : options.files) {
    sm::TextReader reader(file, {.rules = word_rules(options.cased), .part = part, .parts = parts});
    while (reader.process(std::ssize(tables), count) > 0) {
      progress.update((done + reader.bytes_read()) * parts / 1e6);
    }
    done += reader.bytes_read();
  }
  for (; tables.size() > 1; tables.pop_back()) tables[0].add_packed(tables.back().pack());
  return std::move(tables[0]);
}

/// Adds all ranks' counts to those of rank 0, along a binomial tree. Collective.
void sum_to_first_rank(const sm::Group& world, sm::WordCounts& counts) {
  sm::Exchange exchange(world, "summing word counts");
  sm::Index size = 0;
  std::string packed;
  const auto bytes = [&] {
    return std::span(reinterpret_cast<std::uint8_t*>(packed.data()), size);
  };
  for (int step = 1; step < world.size(); step *= 2) {
    if ((world.rank() & step) != 0) {
      packed = counts.pack();
      size = std::ssize(packed);
      exchange.send(world.rank() - step, std::span(&size, 1));
      exchange.send(world.rank() - step, bytes());
      break;
    }
    if (world.rank() + step >= world.size()) continue;
    exchange.done(exchange.receive(world.rank() + step, std::span(&size, 1))).wait();
    packed.resize(size);
    exchange.done(exchange.receive(world.rank() + step, bytes())).wait();
    counts.add_packed(packed);
  }
  exchange.all().wait();
}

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

int run(const Options& options) {
  if (!sm::launched_as_rank()) {
    check_output(options.out, options.files);
    train_and_save(options, count_words(options, 0, 1));
    return 0;
  }
  return sm::run_program(program_name, [&](const sm::Group& world) {
    sm::WordCounts counts;
    sm::agree(world, [&] {
      if (world.rank() == 0) check_output(options.out, options.files);
    });
    sm::agree(world, [&] { counts = count_words(options, world.rank(), world.size()); });
    sum_to_first_rank(world, counts);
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
