#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/text/vocabulary.hpp"
#include "shardmesh/text/word_rules.hpp"

namespace shardmesh {

/// How often each word occurs in a corpus. Its memory follows the number of distinct words.
class WordCounts {
 public:
  explicit WordCounts(WordRules rules = {});
  WordCounts(WordCounts&&) noexcept;
  WordCounts& operator=(WordCounts&&) noexcept;
  ~WordCounts();

  /// Counts the words of `text`, except those too long to be known. Throws if it is not UTF-8.
  void add_text(std::string_view text);
  /// The counts as bytes, for `add_packed` in a process of the same byte order.
  std::string pack() const;
  /// Adds what `pack` returned for counts with the same rules.
  void add_packed(std::string_view packed);

  /// Each normalised word with its count, in byte order.
  std::vector<std::pair<std::string, Index>> sorted() const;

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

struct TrainingOptions {
  /// The most pieces, special tokens included.
  Index size = 30000;
  /// A merge must raise the corpus log-likelihood by more than this many nats.
  double min_gain = 0;
};

/// Learns a vocabulary: BERT's special tokens, the alphabet, and then one piece for each merge of
/// the adjacent pair that most raises the corpus likelihood under a unigram model. The result
/// depends on the counts and the options alone. `progress` hears the size after each merge. Throws
/// if there are no words, or if `options.size` cannot hold the alphabet.
Vocabulary train_vocabulary(const WordCounts& words, const TrainingOptions& options,
                            FunctionRef<void(Index)> progress = {});

}  // namespace shardmesh
