#pragma once

#include <memory>
#include <string>

#include "shardmesh/gemm/planner.hpp"
#include "shardmesh/tensor/tensor.hpp"

// Products of matrices on one mesh, in any layouts without a pending sum. They are fastest when all
// three are split as {"x", "y"}. op(A) is A, or its transpose if the options say so. Arguments are
// checked from global metadata, so all ranks throw together; alpha, beta and the options must be
// the same on all of them.
namespace shardmesh {

/// A chosen strategy with this rank's schedule, for any matrices like those it was made for.
class GemmPlan {
 public:
  /// Not collective. Throws as `choose_gemm` does, or if the work space cannot fit in memory.
  GemmPlan(const Tensor& a, const Tensor& b, const Tensor& c, const GemmOptions& options = {});

  const GemmChoice& choice() const;

  /// C = alpha op(A) op(B) + beta C. Collective. With beta 0, C is not read. A factor whose memory
  /// overlaps C's is copied first, beyond the work space.
  void run(double alpha, const Tensor& a, const Tensor& b, double beta, const Tensor& c) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

inline std::string to_string(const GemmPlan& plan) { return to_string(plan.choice()); }

/// Plans and runs C = alpha op(A) op(B) + beta C. Recent plans are kept. Collective.
inline void gemm(double alpha, const Tensor& a, const Tensor& b, double beta, const Tensor& c,
                 const GemmOptions& options = {}) {
  GemmPlan(a, b, c, options).run(alpha, a, b, beta, c);
}

}  // namespace shardmesh
