#include "evaluation.hpp"

#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace lm {

using sm::Index;

double mean_loss(const sm::nn::Decoder& model, const sm::nn::Parallelism& parallelism,
                 const Tokens& tokens, Index batch, Index length) {
  const sm::NoGradient no_gradient;
  const Index targets = tokens.size() - 1;
  double total = 0;
  for (Index first = 0; first < targets; first += batch * length) {
    const Index count = std::min(batch * length, targets - first);
    std::vector<Index> starts;
    for (Index start = first; start < first + count; start += length) starts.push_back(start);
    const auto [inputs, labels] = make_batch(parallelism, tokens, starts, std::min(length, count));
    total += static_cast<double>(count) * item(model.objective(inputs, labels).loss);
  }
  return total / static_cast<double>(targets);
}

}  // namespace lm
