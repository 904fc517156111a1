#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>

#include "shardmesh/sparse/compressor.hpp"

namespace shardmesh {

/// Exact.
struct Dense {};

/// bf16 on the wire, summed in f32. The result is rounded to bf16.
struct Bf16 {};

/// Wangni et al.'s sparsification: a value is sent with a probability that follows its magnitude,
/// and scaled so that its expectation is exact.
struct Unbiased {
  /// The expected share of values sent, in (0, 1].
  double density = 0.01;
  /// If given, it replaces `density`: as few values are sent as keep the expected squared norm
  /// within `1 + variance_budget` times the gradient's.
  std::optional<double> variance_budget;
  /// Whether the sum is sparsified again before it is handed back: fewer bytes, more variance.
  bool resparsify = false;
};

/// The `ceil(density * length)` values of largest magnitude, with error feedback. Among equals the
/// lowest indices win.
struct TopK {
  double density = 0.01;
};

/// Each value with probability `density`, scaled so that its expectation is exact.
struct Uniform {
  double density = 0.01;
};

/// How gradients travel.
using GradientMethod =
    std::variant<Dense, Bf16, Unbiased, TopK, Uniform, std::shared_ptr<const Compressor>>;

/// The method called dense, bf16, unbiased, topk or uniform. Throws on any other name, and on a
/// density outside (0, 1].
GradientMethod parse_gradient_method(std::string_view name, double density = 0.01);

/// The compressor behind a method, or null if it sends every value. Throws on a bad parameter.
std::shared_ptr<const Compressor> make_compressor(const GradientMethod& method);

}  // namespace shardmesh
