#pragma once

#include <vector>

#include "shardmesh/moe/layer.hpp"

namespace bench::moe {

namespace sm = shardmesh;

struct Setup {
  sm::Index tokens = 2048;  ///< On each rank, as one group.
  sm::Index model = 512;
  sm::Index hidden = 1024;
  sm::Index experts = 16;
  sm::DType precision = sm::DType::f32;
  bool skewed = false;
};

/// A layer of ReLU experts over all ranks, with f32 tokens, weights and gradients. The loss is half
/// the outputs' squared norm.
class Workload {
 public:
  /// Throws if the machine is too small. Collective, like all else here.
  Workload(const sm::Group& world, const Setup& setup);

  /// Forward and backward.
  sm::moe::Pass step() const;
  /// Throws unless the last step, which gave `pass`, was right.
  void check(const sm::moe::Pass& pass) const;

 private:
  /// The output of one token by plain loops, and an error if it went to the wrong experts.
  std::vector<double> expected_output(sm::Index token, const sm::moe::Routes& routes) const;

  sm::Group world_;
  Setup setup_;
  sm::moe::Layer layer_;
  std::vector<sm::Buffer> storage_;
  sm::Matrix tokens_, outputs_;
  sm::moe::Weights weights_;
  sm::moe::Gradients gradients_;
};

}  // namespace bench::moe
