#pragma once

#include "moe/problem.hpp"

namespace testing {

/// Solves a problem on one rank in f64, as the paper writes it: Algorithm 1 fills a tensor of
/// combine weights, and the layer is a chain of einsums. Gradients come from a tape of scalars.
Solution solve_by_einsums(const Problem& problem);

}  // namespace testing
