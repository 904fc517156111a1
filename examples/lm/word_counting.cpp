#include "word_counting.hpp"

#include <algorithm>

#include "inputs.hpp"
#include "progress.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/exchange.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/text/reader.hpp"

namespace lm {
namespace {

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

}  // namespace

sm::WordCounts count_words(std::span<const std::string> files, sm::WordRules rules, int part,
                           int parts) {
  // Each thread has a table of its own, so more of them would cost more memory than they save time.
  constexpr int most_tables = 8;
  std::vector<sm::WordCounts> tables;
  while (std::ssize(tables) < std::min(sm::thread_count(), most_tables)) {
    tables.emplace_back(rules);
  }
  const auto count = [&](sm::Index index, std::string_view text) { tables[index].add_text(text); };
  Progress progress("counting words", total_bytes(files) / 1e6, "MB", part == 0);
  sm::Index done = 0;
  for (const std::string& file : files) {
    sm::TextReader reader(file, {.rules = rules, .part = part, .parts = parts});
    while (reader.process(std::ssize(tables), count) > 0) {
      progress.update((done + reader.bytes_read()) * parts / 1e6);
    }
    done += reader.bytes_read();
  }
  for (; tables.size() > 1; tables.pop_back()) tables[0].add_packed(tables.back().pack());
  return std::move(tables[0]);
}

sm::WordCounts count_words(const sm::Group& world, std::span<const std::string> files,
                           sm::WordRules rules) {
  // Each rank cuts its own copy, so copies that differ would lose or repeat text.
  for (const std::string& file : files)
    sm::require_same(world, "the size of " + file, total_bytes({&file, 1}));
  sm::WordCounts counts;
  sm::agree(world, [&] { counts = count_words(files, rules, world.rank(), world.size()); });
  sum_to_first_rank(world, counts);
  return counts;
}

}  // namespace lm
