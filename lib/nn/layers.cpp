#include "shardmesh/nn/layers.hpp"

#include "core/fail.hpp"
#include "nn/feature_product.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

Layout weight_layout(const Parallelism& parallelism, const Linear::Sizes& sizes) {
  const Split width = parallelism.width(), features = parallelism.features(sizes.granule);
  return sizes.leaves_width ? Layout{width, features} : Layout{features, width};
}

Index output_granule(const Linear::Sizes& sizes) { return sizes.leaves_width ? sizes.granule : 1; }

Index head_depth(const Attention::Sizes& sizes) {
  if (sizes.heads < 1 || sizes.width % sizes.heads != 0) {
    fail("{} heads do not divide the width {}", sizes.heads, sizes.width);
  }
  return sizes.width / sizes.heads;
}

/// A projection from the width to `count` vectors for each head.
Linear::Sizes to_heads(const Attention::Sizes& sizes, Index count) {
  return {sizes.width, count * sizes.width, true, count * head_depth(sizes)};
}

}  // namespace

Mode Mode::fork(std::uint64_t part) const {
  return {key ? std::optional(key->fork(part)) : std::nullopt, dropout, recompute};
}

Tensor Mode::drop(const Tensor& x) const {
  return key && dropout > 0 ? shardmesh::dropout(x, dropout, *key) : x;
}

Linear::Linear(Parameters& parameters, const std::string& name, const Sizes& sizes,
               double deviation)
    : weight_(parameters.add(name + ".weight", {sizes.inputs, sizes.outputs},
                             weight_layout(parameters.parallelism(), sizes), {0, deviation})),
      bias_(parameters.add(name + ".bias", {sizes.outputs},
                           {parameters.parallelism().features(output_granule(sizes))}, {})),
      result_(parameters.parallelism().activations(output_granule(sizes))) {}

Tensor Linear::operator()(const Tensor& x) const {
  return feature_product(x, weight_, bias_, /*transposed=*/false, result_);
}

LayerNorm::LayerNorm(Parameters& parameters, const std::string& name, Index width)
    : weight_(
          parameters.add(name + ".weight", {width}, {parameters.parallelism().features()}, {1})),
      bias_(parameters.add(name + ".bias", {width}, weight_.layout(), {})) {}

TokenEmbedding::TokenEmbedding(Parameters& parameters, const std::string& name, Index words,
                               Index width)
    : table_(parameters.add(name + ".weight", {words, width},
                            {parameters.parallelism().features(), parameters.parallelism().width()},
                            {0, usual_deviation})),
      activations_(parameters.parallelism().activations()),
      dtype_(parameters.options().dtype) {}

Tensor TokenEmbedding::operator()(const Tensor& tokens) const {
  // Moving the tokens and the rows that they name is far cheaper than gathering the table.
  const Tensor ids = replicate(tokens, table_.layout().dims[1].axes);
  return reshard(embedding(table_, ids, dtype_), activations_);
}

Tensor TokenEmbedding::logits(const Tensor& x) const {
  return feature_product(x, table_, {}, /*transposed=*/true, activations_);
}

PositionEmbedding::PositionEmbedding(Parameters& parameters, const std::string& name,
                                     Index positions, Index width)
    : table_(parameters.add(name + ".weight", {positions, width},
                            {{}, parameters.parallelism().features()}, {0, usual_deviation})),
      dtype_(parameters.options().dtype) {}

Tensor PositionEmbedding::operator()(const Tensor& tokens, Index first) const {
  if (tokens.shape().size() != 2) fail("tokens are [batch, positions], not {}", to_string(tokens));
  const Index length = tokens.shape()[1];
  if (first + length > table_.shape()[0]) {
    fail("{} tokens are more than the model's {} positions", first + length, table_.shape()[0]);
  }
  const auto place = [&](Index index) { return static_cast<double>(first + index % length); };
  return embedding(
      table_, generate(tokens.mesh(), tokens.shape(), tokens.layout(), place, DType::i32), dtype_);
}

Tensor KeyValueCache::append(const Tensor& more) {
  const Range added{length_, length_ + more.shape()[1]};
  if (added.end > capacity_) {
    fail("{} positions are more than the cache's {}", added.end, capacity_);
  }
  if (!storage_) {
    Shape shape = more.shape();
    shape[1] = capacity_;
    storage_ = empty(more.mesh(), shape, more.layout(), more.dtype());
  }
  assign(slice(*storage_, 1, added), more);
  length_ = added.end;
  return slice(*storage_, 1, {0, length_});
}

Attention::Attention(Parameters& parameters, const std::string& name, const Sizes& sizes,
                     double output_deviation)
    : heads_(sizes.heads),
      depth_(head_depth(sizes)),
      query_(sizes.cross ? std::optional(Linear(parameters, name + ".query", to_heads(sizes, 1)))
                         : std::nullopt),
      in_(parameters, name + ".in", to_heads(sizes, sizes.cross ? 2 : 3)),
      out_(parameters, name + ".out", {sizes.width, sizes.width, false, depth_}, output_deviation) {
}

Tensor Attention::operator()(const Tensor& x, const std::optional<Tensor>& queries,
                             const AttentionOptions& options, KeyValueCache* cache) const {
  if (queries.has_value() != query_.has_value()) {
    fail("queries are given for cross attention, and only then");
  }
  const Index batch = x.shape()[0], length = queries.value_or(x).shape()[1];
  const Index count = query_ ? 2 : 3;
  const Tensor projected = reshape(in_(x), {batch, x.shape()[1], heads_, count, depth_});
  const std::vector<Tensor> parts = unbind(projected, 3);
  const std::vector<Tensor> seen =
      cache == nullptr ? parts : unbind(cache->append(slice(projected, 3, {count - 2, count})), 3);
  const Tensor asking =
      query_ ? reshape((*query_)(*queries), {batch, length, heads_, depth_}) : parts[0];
  const Tensor mixed = attention(asking, seen[seen.size() - 2], seen.back(), options);
  return out_(reshape(mixed, {batch, length, heads_ * depth_}));
}

FeedForward::FeedForward(Parameters& parameters, const std::string& name, Index width, Index hidden,
                         double output_deviation)
    : in_(parameters, name + ".in", {width, hidden}),
      out_(parameters, name + ".out", {hidden, width, false}, output_deviation) {}

Tensor FeedForward::operator()(const Tensor& x) const { return out_(gelu(in_(x))); }

ExpertFeedForward::ExpertFeedForward(Parameters& parameters, const std::string& name, Index experts,
                                     Index width, Index hidden, double output_deviation)
    : weights_{
          parameters.add(name + ".router", {width, experts}, {}, {0, usual_deviation},
                         /*wide=*/true),
          parameters.add(name + ".in", {experts, width, hidden},
                         {parameters.parallelism().experts(experts), {}, {}}, {0, usual_deviation}),
          parameters.add(name + ".out", {experts, hidden, width},
                         {parameters.parallelism().experts(experts), {}, {}},
                         {0, output_deviation})} {}

ExpertResults ExpertFeedForward::operator()(const Tensor& x, const Mode& mode,
                                            const std::optional<Tensor>& mask) const {
  return mixture_of_experts(
      x, weights_, mode.key ? moe::Mode::training(*mode.key) : moe::Mode::evaluation(),
      {.gate = {.group_size = x.shape()[1]}, .kind = moe::ExpertKind::gelu}, mask);
}

}  // namespace shardmesh::nn
