#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <memory>

#include "report.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/text/reader.hpp"
#include "shardmesh/text/tokenizer.hpp"
#include "support/command.hpp"

namespace {

namespace sm = shardmesh;

struct Options {
  std::string vocabulary;
  std::string text;
  bool cased = false;
  int repeats = 9;
  bool json = false;
};

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

/// The median time of `pass`, after a warm-up. Each one gets a new tokenizer, whose cache of recent
/// words is empty.
double time_passes(int repeats, const sm::Tokenizer& model,
                   sm::FunctionRef<void(const sm::Tokenizer&)> pass) {
  pass(model);
  std::vector<double> seconds;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const sm::Tokenizer tokenizer(model.vocabulary(), model.rules(), model.special_tokens());
    const auto start = std::chrono::steady_clock::now();
    pass(tokenizer);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    seconds.push_back(taken.count());
  }
  return bench::median(seconds);
}

int run(const Options& options) {
  sm::set_thread_count(1);
  const auto tokenizer = sm::Tokenizer::load(
      options.vocabulary, options.cased ? sm::WordRules::cased() : sm::WordRules::uncased());
  std::string text;
  std::vector<sm::TokenId> expected;
  sm::TextReader reader(options.text, {tokenizer.rules(), tokenizer.special_tokens()});
  const auto keep = [&](sm::Index, std::string_view passage) {
    tokenizer.append(passage, expected);
    text += passage;
  };
  while (reader.process(1, keep) > 0) {
  }
  const std::vector<std::string_view> lines = lines_of(text);

  std::vector<sm::TokenId> whole, singly;
  sm::TokenBatch batch;
  const double seconds = time_passes(options.repeats, tokenizer, [&](const auto& fresh) {
    whole.clear();
    fresh.append(text, whole);
  });
  const double batch_seconds = time_passes(
      options.repeats, tokenizer, [&](const auto& fresh) { batch = fresh.encode_batch(lines); });
  const double line_seconds = time_passes(options.repeats, tokenizer, [&](const auto& fresh) {
    singly.clear();
    for (const std::string_view line : lines) fresh.append(line, singly);
  });
  if (whole != expected || batch.ids != expected || singly != expected) {
    throw sm::Error("the ids depend on how the text is split");
  }

  // Each id weighted by its position, for comparing with a peer's.
  std::uint64_t checksum = 0, position = 0;
  for (const sm::TokenId id : whole) checksum += ++position * id;

  bench::Report report;
  const auto add_time = [&](std::string_view label, const char* key, double time) {
    const double rate = static_cast<double>(text.size()) / time / 1e6;
    report.line(label, fmt::format("{:.3f} ms, {:.0f} MB/s", time * 1e3, rate));
    report[key] = time;
  };
  report.line("text", fmt::format("{} bytes, {} lines, {} tokens", text.size(), lines.size(),
                                  whole.size()));
  add_time("whole text", "seconds", seconds);
  add_time("batch", "batch_seconds", batch_seconds);
  add_time("each line", "line_seconds", line_seconds);
  report["bytes"] = text.size();
  report["tokens"] = whole.size();
  report["checksum"] = checksum;
  report.print(options.json);
  return 0;
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.add_option("--vocab", options->vocabulary, "A vocab.txt or tokenizer.json")->required();
  app.add_option("--text", options->text, "A UTF-8 text")->required();
  app.add_flag("--cased", options->cased, "Keep case and accents");
  app.add_option("--repeats", options->repeats, "Timed passes")->check(CLI::PositiveNumber);
  app.add_flag("--json", options->json, "End with a line of JSON");
  return [options] { return run(*options); };
}

const support::Command command("tokenize", "Time WordPiece on one thread, without mpirun", setup);

}  // namespace
