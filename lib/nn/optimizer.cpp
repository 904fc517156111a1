#include "shardmesh/nn/optimizer.hpp"

#include <cmath>
#include <numbers>

#include "core/fail.hpp"
#include "nn/adafactor.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/kernels/adamw.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

void require_in_range(const OptimizerOptions& options) {
  const auto require_below = [](std::string_view what, double value, double bound) {
    if (!(value >= 0 && value < bound)) {
      fail("{} must be at least 0 and below {}, not {}", what, bound, value);
    }
  };
  require_below("the learning rate", options.rate.peak, INFINITY);
  require_below("the weight decay", options.weight_decay, INFINITY);
  require_below("the clipping norm", options.clip, INFINITY);
  if (const auto* adam = std::get_if<AdamW>(&options.method)) {
    require_below("beta1", adam->beta1, 1);
    require_below("beta2", adam->beta2, 1);
  }
}

NamedTensors adam_moments(const Tensor& master) {
  const auto like_master = [&] {
    return zeros(master.mesh(), master.shape(), master.layout(), master.dtype());
  };
  return {{"first_moment", like_master()}, {"second_moment", like_master()}};
}

void adam(const AdamW& method, const Update& update, const Tensor& gradient,
          const Parameter& parameter, const NamedTensors& moments) {
  const bool rounds = parameter.weights.dtype() != parameter.master.dtype();
  kernels::adamw({update.number, update.rate, method.beta1, method.beta2, method.epsilon,
                  update.weight_decay, update.gradient_scale},
                 gradient.tile(), parameter.master.mutable_tile(),
                 moments.at("first_moment").mutable_tile(),
                 moments.at("second_moment").mutable_tile(),
                 rounds ? parameter.share_of(parameter.weights).mutable_tile() : View{});
}

/// Each element counts once, however many ranks hold it.
double global_norm(const std::vector<std::optional<Tensor>>& gradients, const Mesh& mesh) {
  double squares = 0;
  for (const std::optional<Tensor>& gradient : gradients) {
    if (gradient &&
        mesh.shape().position(mesh.rank(), gradient->distribution().replica_axes()) == 0) {
      squares += kernels::sum_of_squares(gradient->tile());
    }
  }
  all_reduce(mesh.group(), std::span(&squares, 1));
  return std::sqrt(squares);
}

}  // namespace

double Schedule::at(Index step) const {
  const auto ratio = [](Index a, Index b) {
    return static_cast<double>(a) / static_cast<double>(std::max<Index>(b, 1));
  };
  if (step <= warmup) return peak * ratio(step, warmup);
  switch (decay) {
    case Decay::inverse_sqrt: return peak / std::sqrt(ratio(step, warmup));
    case Decay::none: return peak;
    case Decay::cosine: break;
  }
  const double done = std::min(1.0, ratio(step - warmup, steps - warmup));
  return peak * (0.55 + 0.45 * std::cos(std::numbers::pi * done));
}

Optimizer::Optimizer(const Parameters& parameters, const OptimizerOptions& options)
    : options_(options) {
  require_in_range(options);
  const bool is_adam = std::holds_alternative<AdamW>(options.method);
  for (const Parameter& parameter : parameters.all()) {
    entries_.push_back({parameter, (is_adam ? adam_moments : adafactor_moments)(parameter.master)});
  }
}

double Optimizer::step(Index number) {
  if (entries_.empty()) return 0;
  std::vector<std::optional<Tensor>> gradients;
  for (const Entry& entry : entries_) {
    const std::optional<Tensor> whole = gradient(entry.parameter.weights);
    gradients.push_back(whole ? std::optional(entry.parameter.share_of(*whole)) : std::nullopt);
    clear_gradient(entry.parameter.weights);
  }
  const double norm = global_norm(gradients, entries_[0].parameter.master.mesh());
  if (!std::isfinite(norm)) return norm;

  Update update{.number = number, .rate = options_.rate.at(number)};
  if (options_.clip > 0 && norm > options_.clip) update.gradient_scale = options_.clip / norm;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const auto& [parameter, moments] = entries_[index];
    if (!gradients[index]) continue;
    update.weight_decay = parameter.master.shape().size() > 1 ? options_.weight_decay : 0;
    if (const auto* method = std::get_if<AdamW>(&options_.method)) {
      adam(*method, update, *gradients[index], parameter, moments);
    } else {
      adafactor(std::get<Adafactor>(options_.method), update, *gradients[index], parameter.master,
                moments);
      parameter.round();
    }
    assign(parameter.weights, parameter.share_of(parameter.weights));
  }
  return norm;
}

NamedTensors Optimizer::state() const {
  NamedTensors state;
  for (const auto& [parameter, moments] : entries_) {
    for (const auto& [name, moment] : moments) {
      state.emplace(fmt::format("{}/{}", name, parameter.name), moment);
    }
  }
  return state;
}

}  // namespace shardmesh::nn
