#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/moe/routes.hpp"

namespace shardmesh::moe {

/// How training treats a token's choices after the first. Evaluation uses `always`.
enum class LaterChoices : std::uint8_t {
  random,   ///< The runners-up, each kept with probability `choices` times its normalised weight.
  always,   ///< The runners-up.
  sampled,  ///< Drawn from the router's probabilities, without replacement.
};

/// When a token's weights are scaled to sum to 1. With one choice they never are, since a constant
/// weight would leave the router without a gradient.
enum class Normalize : std::uint8_t { before_drops, after_drops, never };

/// The defaults are Algorithm 1 of the GShard paper.
struct GateOptions {
  int choices = 2;
  /// Tokens compete for capacity in groups of this many, counted over all ranks in rank order, with
  /// the padding. The last group may be short. 0 makes all tokens one group.
  Index group_size = 0;
  /// In training an expert takes ceil(factor * choices * S / experts) routes from a group with S
  /// real tokens. None means dropless.
  std::optional<double> capacity_factor = 1.0;
  /// The same in evaluation.
  std::optional<double> evaluation_capacity_factor;
  Index min_capacity = 1;
  LaterChoices later_choices = LaterChoices::random;
  Normalize normalize = Normalize::before_drops;
};

/// Whether a call trains or evaluates.
class Mode {
 public:
  /// `key` is the same on all ranks, and new for each step and layer: see `RandomKey::fork`.
  static Mode training(RandomKey key) { return Mode(key); }
  static Mode evaluation() { return Mode(std::nullopt); }

  /// None in evaluation.
  const std::optional<RandomKey>& key() const { return key_; }

 private:
  explicit Mode(std::optional<RandomKey> key) : key_(key) {}

  std::optional<RandomKey> key_;
};

/// One byte for each of this rank's tokens, 0 for padding; empty if there is no padding. Padding
/// goes to no expert, counts nowhere and may hold anything.
using Mask = std::span<const std::uint8_t>;

/// The router's two losses, or what stands for each in a gradient: its coefficient in the total.
struct Losses {
  /// The paper's auxiliary loss, averaged over the groups. It is 1 / experts^2 when balanced.
  double balance = 0;
  /// The mean over tokens of the squared log-sum-exp of the logits.
  double z = 0;
};

/// How the tokens of all ranks were routed.
struct Load {
  Index tokens = 0;           ///< Without padding.
  std::vector<Index> routes;  ///< That each expert takes.
  double dropped = 0;         ///< The share of all choices that found their expert full.
  double rejected = 0;        ///< The share that found room, and that random routing left out.
};

/// One call of the router, with what its backward needs. A cheap handle.
///
/// The result depends on the tokens' order, and not on how they are spread over the ranks. Ties go
/// to the lower expert. A token whose logits hold NaN or +inf gets NaN weights, and keeps its first
/// route even past the capacity, so that the fault shows.
class Gate {
 public:
  /// Routes by `softmax(tokens * router)`, computed in f32, or in f64 if either matrix is. `router`
  /// is width x experts, and the same on all ranks. Collective over the ranks that share the batch;
  /// any of them may have no tokens.
  Gate(const Group& group, const ConstMatrix& tokens, const ConstMatrix& router, const Mode& mode,
       const GateOptions& options = {}, Mask mask = {});

  const Routes& routes() const;
  /// Of the whole batch; the same on all ranks.
  const Losses& losses() const;
  const Load& load() const;

  /// Takes the constructor's matrices again, and the gradients of `routes().weight` and `losses()`.
  /// Adds to `token_gradients`. Sets `router_gradient` to this rank's share, which the caller sums
  /// over the group. Not collective.
  void backward(const ConstMatrix& tokens, const ConstMatrix& router,
                std::span<const double> weight_gradients, const Losses& loss_gradients,
                const Matrix& token_gradients, const Matrix& router_gradient) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace shardmesh::moe
