#include "moe/reference.hpp"

#include <cmath>
#include <map>
#include <numbers>

namespace testing {
namespace {

struct Node {
  Index a, b;
  double da, db;
};
std::vector<Node> tape;

/// A number that records how it was made. Constants share node 0.
struct Real {
  double value = 0;
  Index node = 0;

  Real(double constant = 0) : value(constant) {}
  Real(double result, Node made) : value(result), node(std::ssize(tape)) { tape.push_back(made); }
};
using Reals = std::vector<Real>;

Real operator+(Real a, Real b) { return {a.value + b.value, {a.node, b.node, 1, 1}}; }
Real operator*(Real a, Real b) { return {a.value * b.value, {a.node, b.node, b.value, a.value}}; }
Real inverse(Real a) { return {1 / a.value, {a.node, 0, -1 / (a.value * a.value), 0}}; }
Real exp(Real a) { return {std::exp(a.value), {a.node, 0, std::exp(a.value), 0}}; }
Real log(Real a) { return {std::log(a.value), {a.node, 0, 1 / a.value, 0}}; }
Real tanh(Real a) { return {std::tanh(a.value), {a.node, 0, std::pow(std::cosh(a.value), -2), 0}}; }

Reals variables(const Values& values) {
  Reals reals;
  for (const double value : values) reals.emplace_back(value, Node{});
  return reals;
}

/// A row times a row-major matrix.
Reals product(std::span<const Real> row, const Real* matrix, Index cols) {
  Reals result(cols);
  for (Index i = 0; i < std::ssize(row); ++i) {
    for (Index j = 0; j < cols; ++j) result[j] = result[j] + row[i] * matrix[i * cols + j];
  }
  return result;
}

class Transcription {
 public:
  explicit Transcription(const Problem& problem)
      : p_(problem),
        gate_(problem.options.gate),
        x_(variables(problem.x)),
        router_(variables(problem.router)),
        in_(variables(problem.in)),
        out_(variables(problem.out)),
        y_(x_.size()) {}

  Solution solve() {
    solution_.load.routes.resize(p_.experts);
    const Index size = gate_.group_size > 0 ? gate_.group_size : p_.tokens;
    double groups = 0;
    for (Index begin = 0; begin < p_.tokens; begin += size) {
      std::vector<Index> tokens;
      for (Index token = begin; token < std::min(begin + size, p_.tokens); ++token) {
        if (p_.mask.empty() || p_.mask[token] != 0) tokens.push_back(token);
      }
      if (tokens.empty()) continue;
      apply(gate(tokens));
      solution_.load.tokens += std::ssize(tokens);
      ++groups;
    }
    const double real = std::max<Index>(solution_.load.tokens, 1);
    solution_.load.dropped /= real * gate_.choices;
    solution_.load.rejected /= real * gate_.choices;
    const Real balance = balance_ * (1 / std::max(groups, 1.0)), z = z_ * (1 / real);
    solution_.losses = {balance.value, z.value};
    Real loss = balance * p_.coefficients.balance + z * p_.coefficients.z;
    for (std::size_t i = 0; i < y_.size(); ++i) {
      solution_.y.push_back(y_[i].value);
      loss = loss + y_[i] * p_.cotangent[i];
    }
    differentiate(loss);
    return solution_;
  }

 private:
  /// The entries of w[s, e, c] that are not 0.
  using CombineWeights = std::map<std::array<Index, 3>, Real>;

  std::vector<Index> choose(const Reals& logits, const Reals& gates, Index place) const {
    std::vector<Index> left(p_.experts), chosen;
    std::iota(left.begin(), left.end(), 0);
    for (int choice = 0; choice < gate_.choices; ++choice) {
      auto pick = std::max_element(left.begin(), left.end(), [&](Index a, Index b) {
        return logits[a].value < logits[b].value;
      });
      if (choice > 0 && trains_with(moe::LaterChoices::sampled)) {
        double mass = 0;
        for (const Index expert : left) mass += gates[expert].value;
        mass *= uniform(place, choice);
        for (pick = left.begin(); (mass -= gates[*pick].value) >= 0;) ++pick;
      }
      chosen.push_back(*pick);
      left.erase(pick);
    }
    return chosen;
  }

  CombineWeights gate(const std::vector<Index>& tokens) {
    const Index count = std::ssize(tokens), first = solution_.load.tokens;
    const auto factor = p_.mode.key() ? gate_.capacity_factor : gate_.evaluation_capacity_factor;
    const double capacity = std::max<double>(
        gate_.min_capacity, std::ceil(factor.value_or(1e9) * gate_.choices * count / p_.experts));
    std::vector<Reals> gates;
    std::vector<std::vector<Index>> chosen;
    for (Index s = 0; s < count; ++s) {
      const Reals logits = product(std::span(x_).subspan(tokens[s] * p_.width, p_.width),
                                   router_.data(), p_.experts);
      Real sum;
      for (const Real logit : logits) sum = sum + exp(logit);
      gates.emplace_back();
      for (const Real logit : logits) gates[s].push_back(exp(logit) * inverse(sum));
      z_ = z_ + log(sum) * log(sum);
      chosen.push_back(choose(logits, gates[s], first + s));
    }

    std::vector<Index> counters(p_.experts);
    std::vector<std::vector<std::array<Index, 2>>> kept(count);
    Reals chosen_sums(count), kept_sums(count);
    for (Index s = 0; s < count; ++s) {
      for (const Index e : chosen[s]) chosen_sums[s] = chosen_sums[s] + gates[s][e];
    }
    for (int choice = 0; choice < gate_.choices; ++choice) {
      for (Index s = 0; s < count; ++s) {
        const Index e = chosen[s][choice], slot = counters[e]++;
        const double weight = gates[s][e].value / chosen_sums[s].value;
        if (slot >= capacity) {
          ++solution_.load.dropped;
        } else if (choice > 0 && trains_with(moe::LaterChoices::random) &&
                   !(gate_.choices * weight > uniform(first + s, choice))) {
          ++solution_.load.rejected;
        } else {
          kept[s].push_back({e, slot});
          kept_sums[s] = kept_sums[s] + gates[s][e];
          ++solution_.load.routes[e];
        }
      }
      for (Index e = 0; choice == 0 && e < p_.experts; ++e) {
        Real mean;
        for (Index s = 0; s < count; ++s) mean = mean + gates[s][e] * (1.0 / count);
        balance_ = balance_ + mean * (static_cast<double>(counters[e]) / count / p_.experts);
      }
    }

    CombineWeights weights;
    for (Index s = 0; s < count; ++s) {
      const bool raw = gate_.choices == 1 || gate_.normalize == moe::Normalize::never;
      const Real sum =
          gate_.normalize == moe::Normalize::after_drops ? kept_sums[s] : chosen_sums[s];
      for (const auto [e, c] : kept[s]) {
        weights[{tokens[s], e, c}] = raw ? gates[s][e] : gates[s][e] * inverse(sum);
      }
    }
    return weights;
  }

  void apply(const CombineWeights& weights) {
    std::map<std::array<Index, 2>, Reals> slots;
    for (const auto& [at, weight] : weights) {
      Reals& slot = slots.try_emplace({at[1], at[2]}, p_.width).first->second;
      for (Index m = 0; m < p_.width; ++m) slot[m] = slot[m] + x_[at[0] * p_.width + m];
    }
    for (auto& [at, slot] : slots) {
      const Reals hidden =
          activate(product(slot, &in_[at[0] * p_.width * p_.in_cols()], p_.in_cols()));
      slot = product(hidden, &out_[at[0] * p_.hidden * p_.width], p_.width);
    }
    for (const auto& [at, weight] : weights) {
      const Reals& slot = slots.at({at[1], at[2]});
      for (Index m = 0; m < p_.width; ++m) {
        y_[at[0] * p_.width + m] = y_[at[0] * p_.width + m] + weight * slot[m];
      }
    }
  }

  Reals activate(const Reals& sums) const {
    Reals hidden;
    for (Index h = 0; h < p_.hidden; ++h) {
      const Real a = sums[h];
      if (p_.options.kind == moe::ExpertKind::relu) {
        hidden.push_back(a.value > 0 ? a : Real());
      } else if (p_.options.kind == moe::ExpertKind::gelu) {
        const Real inner = (a + a * a * a * 0.044715) * std::sqrt(2 / std::numbers::pi);
        hidden.push_back(a * 0.5 * (tanh(inner) + 1));
      } else {
        hidden.push_back(a * inverse(exp(a * -1) + 1) * sums[p_.hidden + h]);
      }
    }
    return hidden;
  }

  void differentiate(Real loss) {
    Values gradients(tape.size());
    gradients[loss.node] = 1;
    for (Index node = loss.node; node > 0; --node) {
      gradients[tape[node].a] += gradients[node] * tape[node].da;
      gradients[tape[node].b] += gradients[node] * tape[node].db;
    }
    const auto of = [&](const Reals& reals) {
      Values values;
      for (const Real real : reals) values.push_back(gradients[real.node]);
      return values;
    };
    solution_.x_gradient = of(x_);
    solution_.router_gradient = of(router_);
    solution_.in_gradient = of(in_);
    solution_.out_gradient = of(out_);
  }

  bool trains_with(moe::LaterChoices rule) const {
    return p_.mode.key() && gate_.later_choices == rule;
  }
  double uniform(Index place, int choice) const {
    return p_.mode.key()->fork(place).uniform(choice);
  }

  const Problem& p_;
  const moe::GateOptions& gate_;
  Reals x_, router_, in_, out_, y_;
  Real balance_, z_;
  Solution solution_;
};

}  // namespace

Solution solve_by_einsums(const Problem& problem) {
  tape.assign(1, Node{});
  return Transcription(problem).solve();
}

}  // namespace testing
