#include "shardmesh/moe/gate.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "kernels/indexed_rows.hpp"
#include "kernels/router.hpp"
#include "moe/checks.hpp"
#include "moe/seating.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/threads.hpp"
#include "shardmesh/kernels/gemm.hpp"

namespace shardmesh::moe {

using detail::OwnedMatrix;
using detail::require_floats;

namespace {

constexpr std::string_view operation = "moe gate";

void check_options(const GateOptions& options, Index experts) {
  if (experts < 1 || experts > max_experts) {
    fail("{}: there are {} experts, but must be 1 to {}", operation, experts, max_experts);
  }
  if (options.choices < 1 || options.choices > experts) {
    fail("{}: cannot make {} choices among {} experts", operation, options.choices, experts);
  }
  for (const auto& factor : {options.capacity_factor, options.evaluation_capacity_factor}) {
    if (factor && !(*factor > 0)) {
      fail("{}: the capacity factor is {}, but must be positive", operation, *factor);
    }
  }
  if (options.group_size < 0) fail("{}: the group size is {}", operation, options.group_size);
  if (options.min_capacity < 0) {
    fail("{}: the least capacity is {}", operation, options.min_capacity);
  }
}

void check_call(const Group& group, const ConstMatrix& tokens, const ConstMatrix& router,
                const Mode& mode, const GateOptions& options, Mask mask) {
  const auto bits = [](std::optional<double> factor) {
    return std::bit_cast<Index>(factor.value_or(0));
  };
  detail::check_together(
      group, operation,
      {{"the tokens' width", tokens.cols},
       {"the number of experts", router.cols},
       {"the mode or its key", mode.key() ? static_cast<Index>(mode.key()->bits(0)) : 0},
       {"choices", options.choices},
       {"group_size", options.group_size},
       {"capacity_factor", bits(options.capacity_factor)},
       {"evaluation_capacity_factor", bits(options.evaluation_capacity_factor)},
       {"min_capacity", options.min_capacity},
       {"later_choices", static_cast<Index>(options.later_choices)},
       {"normalize", static_cast<Index>(options.normalize)}},
      [&] {
        require_floats(operation, "the tokens", tokens, {tokens.rows, tokens.cols});
        require_floats(operation, "the router", router, {tokens.cols, router.cols});
        check_options(options, router.cols);
        if (tokens.rows > max_routes / options.choices) {
          fail("{}: {} tokens with {} choices are more than {} routes on one rank", operation,
               tokens.rows, options.choices, max_routes);
        }
        if (!mask.empty() && std::ssize(mask) != tokens.rows) {
          fail("{}: the mask has {} entries for {} tokens", operation, mask.size(), tokens.rows);
        }
      });
}

Index tokens_per_task(Index experts) { return ceil_div(Index{1} << 13, experts); }

double element(const Matrix& matrix, Index row, Index col) {
  return matrix.dtype == DType::f64 ? *matrix.at<double>(row, col) : *matrix.at<float>(row, col);
}

void add_to_element(const Matrix& matrix, Index row, Index col, double value) {
  if (matrix.dtype == DType::f64) {
    *matrix.at<double>(row, col) += value;
  } else {
    *matrix.at<float>(row, col) += static_cast<float>(value);
  }
}

}  // namespace

struct Gate::State {
  State(const Group& group, const ConstMatrix& tokens, const ConstMatrix& router, const Mode& mode,
        const GateOptions& options, Mask mask)
      : width(tokens.cols),
        choices(options.choices),
        normalize(choices == 1 ? Normalize::never : options.normalize),
        probabilities(std::min({tokens.dtype, router.dtype, DType::f32}), tokens.rows, router.cols),
        log_sums(tokens.rows),
        balance_terms(tokens.rows),
        chosen(tokens.rows * choices),
        shares(chosen.size()),
        routes{router.cols, choices, std::vector(chosen.size(), no_expert), shares} {
    choose(tokens, router, mask);
    const detail::Census census(group, tokens.rows,
                                tokens.rows - std::count(mask.begin(), mask.end(), 0));
    const LaterChoices later = mode.key() ? options.later_choices : LaterChoices::always;
    // Keyed by the place among the batch's real tokens, which neither ranks nor padding change.
    const auto for_each_real = [&](auto action) {
      const RandomKey key = mode.key().value_or(RandomKey(0));
      for (Index token = 0, place = census.real_before; token < tokens.rows; ++token) {
        if (is_real(token)) action(token, key.fork(place++));
      }
    };
    if (later == LaterChoices::sampled) {
      for_each_real([&](Index token, RandomKey key) { sample_later_choices(token, key); });
    }
    seating = seat(group, census, chosen, routes.experts, options,
                   mode.key() ? options.capacity_factor : options.evaluation_capacity_factor,
                   probabilities.dtype);
    for_each_real([&](Index token, RandomKey key) {
      settle(token, later == LaterChoices::random ? std::optional(key) : std::nullopt);
    });
    kernels::dot_rows(seating.crowding, seating.group_of.data(), probabilities,
                      balance_terms.data());
    sum_over_batch(group, census.real_total);
  }

  bool is_real(Index token) const { return chosen[token * choices] != no_expert; }

  void choose(const ConstMatrix& tokens, const ConstMatrix& router, Mask mask) {
    kernels::gemm(tokens, router, probabilities, {.precision = probabilities.dtype});
    parallel_ranges(tokens.rows, tokens_per_task(routes.experts), [&](Range run) {
      kernels::softmax_and_choose(probabilities.row_block(run), choices,
                                  &chosen[run.begin * choices], &log_sums[run.begin]);
    });
    for (Index token = 0; token < std::ssize(mask); ++token) {
      if (mask[token] != 0) continue;
      std::fill_n(&chosen[token * choices], choices, no_expert);
      kernels::fill(probabilities.row_block({token, token + 1}), 0);
    }
  }

  void sample_later_choices(Index token, RandomKey key) {
    std::int32_t* picks = &chosen[token * choices];
    std::vector<double> left(routes.experts);
    kernels::copy(probabilities.row_block({token, token + 1}),
                  row_major(left.data(), 1, routes.experts));
    for (int choice = 1; choice < choices; ++choice) {
      left[picks[choice - 1]] = 0;
      double rest = key.uniform(choice) * std::accumulate(left.begin(), left.end(), 0.0);
      // Where no probability is left, the runner-up stays.
      std::int32_t drawn = picks[choice];
      for (std::int32_t expert = 0; expert < routes.experts && rest >= 0; ++expert) {
        if (left[expert] > 0) drawn = expert;
        rest -= left[expert];
      }
      std::replace(picks + choice + 1, picks + choices, drawn, std::int32_t{picks[choice]});
      picks[choice] = drawn;
    }
  }

  /// Decides which of a token's routes stay, and their weights.
  void settle(Index token, const std::optional<RandomKey>& random_routing) {
    const Index first = token * choices, end = first + choices;
    if (std::isnan(log_sums[token])) seating.seated[first] = 1;
    double chosen_sum = 0, kept_sum = 0;
    for (Index route = first; route < end; ++route) {
      chosen_sum += shares[route] = element(probabilities, token, chosen[route]);
    }
    for (Index route = first; route < end; ++route) {
      const bool rejected =
          route > first && random_routing &&
          choices * shares[route] <= random_routing->uniform(route - first) * chosen_sum;
      if (seating.seated[route] != 0 && !rejected) {
        routes.expert[route] = chosen[route];
        kept_sum += shares[route];
      } else if (normalize == Normalize::after_drops) {
        shares[route] = 0;
      }
    }
    const double sum = normalize == Normalize::before_drops ? chosen_sum : kept_sum;
    for (Index route = first; route < end; ++route) {
      if (normalize != Normalize::never && sum != 0) shares[route] /= sum;
      if (routes.expert[route] != no_expert) routes.weight[route] = shares[route];
    }
  }

  void sum_over_batch(const Group& group, Index real_tokens) {
    enum Sum : std::uint8_t { balance, z, groups, seated, first_expert };
    std::vector<double> sums(first_expert + routes.experts);
    for (Index token = 0; token < probabilities.rows; ++token) {
      if (!is_real(token)) continue;
      sums[balance] += balance_terms[token];
      sums[z] += log_sums[token] * log_sums[token];
    }
    sums[groups] = seating.groups_begun;
    sums[seated] = std::count(seating.seated.begin(), seating.seated.end(), 1);
    for (const std::int32_t expert : routes.expert) {
      if (expert != no_expert) ++sums[first_expert + expert];
    }
    all_reduce(group, std::span(sums));

    load.tokens = real_tokens;
    load.routes.assign(sums.begin() + first_expert, sums.end());
    if (real_tokens == 0) return;
    loss_scales = {1 / sums[groups], 1.0 / real_tokens};
    losses = {sums[balance] * loss_scales.balance, sums[z] * loss_scales.z};
    const double all = real_tokens * choices;
    load.dropped = (all - sums[seated]) / all;
    load.rejected =
        (sums[seated] - std::accumulate(sums.begin() + first_expert, sums.end(), 0.0)) / all;
  }

  /// The gradients of the logits of some tokens.
  void differentiate(Range tokens, std::span<const double> weight_gradients,
                     const Losses& loss_gradients, const Matrix& gradients) const {
    const double balance = loss_gradients.balance * loss_scales.balance;
    const auto pull = [&](Index route) {
      return routes.expert[route] == no_expert ? 0 : shares[route] * weight_gradients[route];
    };
    std::vector<double> pulls(tokens.size()), shifts(tokens.size());
    for (Index token = tokens.begin, i = 0; token < tokens.end; ++token, ++i) {
      if (!is_real(token)) continue;
      for (int choice = 0; choice < choices; ++choice) pulls[i] += pull(token * choices + choice);
      shifts[i] = 2 * loss_gradients.z * loss_scales.z * log_sums[token] -
                  balance * balance_terms[token] - (normalize == Normalize::never ? pulls[i] : 0);
    }
    kernels::weigh_by_probabilities(probabilities.row_block(tokens), balance, seating.crowding,
                                    &seating.group_of[tokens.begin], shifts.data(),
                                    gradients.row_block(tokens));
    // Normalised weights are a softmax of the chosen logits alone.
    for (Index token = tokens.begin, i = 0; token < tokens.end; ++token, ++i) {
      if (!is_real(token)) continue;
      for (Index route = token * choices; route < (token + 1) * choices; ++route) {
        add_to_element(
            gradients, token, chosen[route],
            pull(route) - (normalize == Normalize::never ? 0 : shares[route] * pulls[i]));
      }
    }
  }

  /// A copy with zeros for the padding, in which NaN would outlast a gradient of 0.
  OwnedMatrix without_padding(const ConstMatrix& tokens) const {
    OwnedMatrix copy(tokens.dtype, tokens.rows, tokens.cols);
    std::vector<Index> offsets{0}, rows;
    for (Index token = 0; token < tokens.rows; ++token) {
      if (is_real(token)) rows.push_back(token);
      offsets.push_back(std::ssize(rows));
    }
    kernels::sum_rows(tokens, {offsets, rows}, 0, copy);
    return copy;
  }

  Index width;
  int choices;
  Normalize normalize;
  OwnedMatrix probabilities;
  std::vector<double> log_sums;
  std::vector<double> balance_terms;  // Each token's part of its group's auxiliary loss.
  std::vector<std::int32_t> chosen;   // As in Routes, before any is dropped.
  std::vector<double> shares;         // The weights, with those that only count in normalising.
  Routes routes;
  detail::Seating seating;
  Losses losses;
  Losses loss_scales;  // What turns each loss's sum into its mean.
  Load load;
};

Gate::Gate(const Group& group, const ConstMatrix& tokens, const ConstMatrix& router,
           const Mode& mode, const GateOptions& options, Mask mask) {
  check_call(group, tokens, router, mode, options, mask);
  state_ = std::make_shared<const State>(group, tokens, router, mode, options, mask);
}

const Routes& Gate::routes() const { return state_->routes; }
const Losses& Gate::losses() const { return state_->losses; }
const Load& Gate::load() const { return state_->load; }

void Gate::backward(const ConstMatrix& tokens, const ConstMatrix& router,
                    std::span<const double> weight_gradients, const Losses& loss_gradients,
                    const Matrix& token_gradients, const Matrix& router_gradient) const {
  constexpr std::string_view name = "moe gate backward";
  const State& state = *state_;
  const Index count = state.probabilities.rows, experts = state.routes.experts;
  require_floats(name, "the tokens", tokens, {count, state.width});
  require_floats(name, "the router", router, {state.width, experts});
  require_floats(name, "the weights' gradients", weight_gradients, {count * state.choices});
  require_floats(name, "the tokens' gradients", token_gradients, {count, state.width});
  require_floats(name, "the router's gradient", router_gradient, {state.width, experts});

  const DType precision = state.probabilities.dtype;
  const OwnedMatrix logit_gradients(precision, count, experts);
  parallel_ranges(count, tokens_per_task(experts), [&](Range run) {
    state.differentiate(run, weight_gradients, loss_gradients, logit_gradients);
  });
  kernels::gemm(logit_gradients, router.transposed(), token_gradients,
                {.beta = 1, .precision = precision});

  const bool padded = std::count(state.chosen.begin(), state.chosen.end(), no_expert) > 0;
  const OwnedMatrix cleaned = padded ? state.without_padding(tokens) : OwnedMatrix();
  // Transposed, so that the product turns the narrow factor and not the tokens.
  const OwnedMatrix turned(precision, experts, state.width);
  kernels::gemm(logit_gradients.transposed(), padded ? ConstMatrix(cleaned) : tokens, turned,
                {.precision = precision});
  kernels::copy(turned.transposed(), router_gradient);
}

}  // namespace shardmesh::moe
