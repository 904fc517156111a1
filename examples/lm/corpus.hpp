#pragma once

#include <filesystem>
#include <memory>

#include "program.hpp"
#include "shardmesh/nn/parallelism.hpp"
#include "shardmesh/tensor/tensor.hpp"
#include "shardmesh/text/tokenizer.hpp"

namespace lm {

/// A run of token ids. A cheap handle; nothing here is collective.
class Tokens {
 public:
  Tokens() = default;
  explicit Tokens(std::vector<sm::TokenId> ids);
  /// Maps a .npy file of one dimension of integers into memory.
  static Tokens map(const std::filesystem::path& path);

  sm::Index size() const { return ids_.size(); }
  sm::Index operator[](sm::Index index) const;
  Tokens part(sm::Range range) const { return {ids_.part(range), owner_}; }
  /// From the least id to just past the greatest.
  sm::Range id_range() const;

 private:
  Tokens(const sm::ConstView& ids, std::shared_ptr<const void> owner)
      : ids_(ids), owner_(std::move(owner)) {}

  sm::ConstView ids_;
  std::shared_ptr<const void> owner_;
};

inline bool is_token_file(const std::filesystem::path& path) { return path.extension() == ".npy"; }

/// Hands `take` the ids of a text file, a passage at a time.
void tokenize_file(const std::filesystem::path& path, const sm::Tokenizer& tokenizer,
                   sm::FunctionRef<void(std::span<const sm::TokenId>)> take);

/// One more than the greatest id. Throws, naming `file`, on one that is negative or not below
/// `vocabulary`. Collective.
sm::Index check_ids(const sm::Group& world, const Tokens& tokens, sm::Index vocabulary,
                    const std::string& file);

/// Throws if `path` is a pipe, a folder or the like.
void require_regular_file(const std::filesystem::path& path);

/// A hash of a file's size and of samples from all over it. Throws unless it is a regular file.
std::uint64_t fingerprint(const std::filesystem::path& path);

struct Corpus {
  /// Holds out the last twentieth, but at least 2 tokens and at most 32,768.
  explicit Corpus(const Tokens& all);

  Tokens training;
  Tokens validation;
};

/// Where training sequence number `index` begins among `tokens` tokens. Each epoch cuts them into
/// sequences at new places, and takes each of those once, in a new order.
sm::Index sequence_start(sm::Index tokens, sm::Index length, std::uint64_t seed, sm::Index index);

/// Both are [sequences, length].
struct Batch {
  sm::Tensor inputs;
  sm::Tensor targets;  ///< -1 past the end of the tokens.
};

Batch make_batch(const sm::nn::Parallelism& parallelism, const Tokens& tokens,
                 std::span<const sm::Index> starts, sm::Index length);

}  // namespace lm
