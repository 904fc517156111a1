#include "shardmesh/sparse/method.hpp"

#include <algorithm>
#include <cmath>

#include "core/names.hpp"
#include "sparse/blocks.hpp"
#include "sparse/compressors.hpp"

namespace shardmesh {
namespace {

class UniformCompressor final : public Compressor {
 public:
  // The kernel draws 31 bits, so it has no smaller probability.
  explicit UniformCompressor(double density)
      : density_(static_cast<float>(std::max(density, 0x1p-31))) {}

  Selection select(CompressorInput& input, RandomKey random) const override {
    const std::span<const float> gradient = input.values();
    return {[=, density = density_](Range block, Picks picks) {
      return kernels::pick_uniformly(detail::slice(gradient, block), density,
                                     random.bits(block.begin), picks);
    }};
  }

 private:
  float density_;
};

/// Whether a density leaves anything out.
bool drops_values(double density) {
  if (!(density > 0 && density <= 1)) fail("the density is {}: expected above 0, up to 1", density);
  return density < 1;
}

struct CompressorMaker {
  using Made = std::shared_ptr<const Compressor>;

  Made operator()(Dense /*method*/) const { return nullptr; }
  Made operator()(Bf16 /*method*/) const { return nullptr; }
  Made operator()(const Unbiased& method) const {
    const bool drops = drops_values(method.density);
    const double budget = method.variance_budget.value_or(0);
    if (!std::isfinite(budget) || budget < 0) {
      fail("the variance budget is {}: expected a finite number, 0 or more", budget);
    }
    return drops || method.variance_budget ? detail::make_unbiased(method) : nullptr;
  }
  Made operator()(TopK method) const {
    return drops_values(method.density) ? detail::make_top_k(method) : nullptr;
  }
  Made operator()(Uniform method) const {
    return drops_values(method.density) ? std::make_shared<UniformCompressor>(method.density)
                                        : nullptr;
  }
  Made operator()(const Made& own) const {
    if (!own) fail("the compressor is null");
    return own;
  }
};

}  // namespace

GradientMethod parse_gradient_method(std::string_view name, double density) {
  constexpr std::string_view names[] = {"dense", "bf16", "unbiased", "topk", "uniform"};
  const GradientMethod methods[] = {Dense{}, Bf16{}, Unbiased{density}, TopK{density},
                                    Uniform{density}};
  drops_values(density);
  return methods[parse_name<int>("gradient method", names, name)];
}

std::shared_ptr<const Compressor> make_compressor(const GradientMethod& method) {
  return std::visit(CompressorMaker(), method);
}

}  // namespace shardmesh
