#pragma once

#include <deque>
#include <vector>

#include "shardmesh/moe/layer.hpp"
#include "support/catch.hpp"
#include "support/random_array.hpp"

namespace testing {

namespace moe = sm::moe;
using sm::DType;
using sm::Index;
using Values = std::vector<double>;

/// A whole batch and a whole layer, the same on every rank. The loss is the dot product of the
/// outputs with `cotangent`, plus the router's losses times their coefficients.
struct Problem {
  /// Random values that bf16 holds exactly, so that every precision routes alike.
  Problem(Dice& dice, Index token_count, Index model_width, Index hidden_size, Index expert_count,
          const moe::LayerOptions& layer_options = {});

  Index in_cols() const { return options.kind == moe::ExpertKind::swiglu ? 2 * hidden : hidden; }

  Index tokens, width, hidden, experts;
  moe::LayerOptions options;
  moe::Mode mode;
  Values x, router, in, out, cotangent;
  std::vector<std::uint8_t> mask;
  moe::Losses coefficients{3, 0.25};
};

/// Random sizes, options, mode and padding.
Problem random_problem(Dice& dice);

/// This rank's tokens, when `tokens` are cut at random over `group`. Parts are often empty.
sm::Range random_share(Dice& dice, const sm::Group& group, Index tokens);

/// This rank's tokens, when `tokens` are spread evenly over all ranks.
sm::Range even_share(Index tokens);

/// Outputs and gradients, of the whole problem or of one rank's share.
struct Solution {
  Values y, x_gradient, router_gradient, in_gradient, out_gradient;
  moe::Losses losses;
  moe::Load load;
};

/// One rank's share of a problem, in arrays with random strides.
class Share {
 public:
  Share(Dice& dice, const Problem& problem, sm::Range token_range, sm::Range expert_range,
        DType dtype);

  /// What is in the outputs and the gradients now.
  Solution solution(const moe::Gate& gate) const;
  /// Requires that they are this rank's part of `whole`, relative to each array's largest value.
  void require_matches(const moe::Gate& gate, const Solution& whole, double tolerance) const;

  sm::Range own_tokens, own_experts;
  sm::Matrix x, y, cotangent;
  moe::Weights weights;
  moe::Gradients gradients;
  moe::Mask mask;

 private:
  std::deque<RandomArray> arrays_;
};

/// Some rows of a row-major array.
Values rows_of(const Values& all, sm::Range rows, Index row_size);

}  // namespace testing
