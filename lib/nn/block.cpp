#include "shardmesh/nn/block.hpp"

#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"

namespace shardmesh::nn {
namespace {

std::variant<FeedForward, ExpertFeedForward> make_feed_forward(Parameters& parameters,
                                                               const std::string& name,
                                                               const BlockConfig& config) {
  const Index hidden = 4 * config.width;
  if (config.experts == 0) {
    return FeedForward(parameters, name + ".feed_forward", config.width, hidden,
                       config.output_deviation);
  }
  return ExpertFeedForward(parameters, name + ".experts", config.experts, config.width, hidden,
                           config.output_deviation);
}

}  // namespace

Block::Block(Parameters& parameters, const std::string& name, const BlockConfig& config)
    : config_(config),
      attention_norm_(parameters, name + ".attention_norm", config.width),
      attention_(parameters, name + ".attention",
                 {config.width, config.heads, config.given_queries}, config.output_deviation),
      feed_forward_norm_(parameters, name + ".feed_forward_norm", config.width),
      feed_forward_(make_feed_forward(parameters, name, config)) {}

Stream Block::run(const Tensor& x, const Mode& mode, const BlockInputs& inputs) const {
  const AttentionOptions seeing{.causal = config_.causal, .key_mask = inputs.mask};
  const Tensor mixed =
      x + mode.fork(0).drop(attention_(attention_norm_(x), inputs.queries, seeing, inputs.cache));
  const Tensor normal = feed_forward_norm_(mixed);
  if (const auto* dense = std::get_if<FeedForward>(&feed_forward_)) {
    return {mixed + mode.fork(1).drop((*dense)(normal))};
  }
  const ExpertResults routed =
      std::get<ExpertFeedForward>(feed_forward_)(normal, mode.fork(2), inputs.mask);
  return {mixed + mode.fork(1).drop(routed.output),
          routed.balance_loss * static_cast<double>(config_.experts * config_.experts),
          {routed.load}};
}

Stream Block::operator()(Stream stream, const Mode& mode, const BlockInputs& inputs) const {
  const auto run_twice = [&] {
    const auto loads = std::make_shared<std::vector<moe::Load>>();
    const std::vector<Tensor> results = recompute(
        [this, mode, inputs, loads](const std::vector<Tensor>& x) {
          const Stream result = run(x[0], mode, inputs);
          *loads = result.loads;
          return result.balance_loss ? std::vector{result.values, *result.balance_loss}
                                     : std::vector{result.values};
        },
        std::vector{stream.values});
    return Stream{results[0], results.size() > 1 ? std::optional(results[1]) : std::nullopt,
                  *loads};
  };
  const Stream result = mode.recompute ? run_twice() : run(stream.values, mode, inputs);
  stream.values = result.values;
  stream.loads.insert(stream.loads.end(), result.loads.begin(), result.loads.end());
  if (result.balance_loss) {
    stream.balance_loss =
        stream.balance_loss ? *stream.balance_loss + *result.balance_loss : *result.balance_loss;
  }
  return stream;
}

}  // namespace shardmesh::nn
