#include <numeric>

#include "core/fail.hpp"
#include "ops/graph.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/ops/views.hpp"
#include "tensor/recording.hpp"

namespace shardmesh {
namespace {

Shape with_inferred_size(const Tensor& x, const Shape& asked) {
  Shape shape = asked;
  const int open = static_cast<int>(std::find(asked.begin(), asked.end(), -1) - asked.begin());
  if (open < shape.size()) shape[open] = 1;
  try {
    require_valid(shape);
  } catch (const Error& error) {
    refuse("reshape", {x}, error.what());
  }
  const Index count = element_count(x.shape()), known = element_count(shape);
  if (open < shape.size() && known > 0) shape[open] = count / known;
  if (element_count(shape) != count || (open < shape.size() && known == 0)) {
    refuse("reshape", {x}, fmt::format("its elements do not make {}", to_string(asked)));
  }
  return shape;
}

/// The shortest runs of dimensions, before and after, that have as many elements.
struct Regrouping {
  /// The first dimensions of two runs share a factor; no other can stay split.
  std::string before, after;
  /// One dimension for each pair of runs.
  Shape merged;
  /// Whether, of two first dimensions, one is always a multiple of the other.
  bool nests = true;
};

Regrouping regroup(const Shape& from, const Shape& to) {
  Regrouping groups{std::string(from.size(), '_'), std::string(to.size(), '_')};
  if (element_count(from) == 0) return groups;
  for (int old = 0, dim = 0; old < from.size() && dim < to.size();) {
    if ((from[old] == 1) != (to[dim] == 1)) {
      ++(from[old] == 1 ? old : dim);
      continue;
    }
    groups.before[old] = groups.after[dim] = static_cast<char>('a' + old);
    groups.nests &= from[old] % to[dim] == 0 || to[dim] % from[old] == 0;
    Index taken = from[old++], given = to[dim++];
    while (taken != given) {
      if (taken < given) {
        taken *= from[old++];
      } else {
        given *= to[dim++];
      }
    }
    groups.merged.push_back(taken);
  }
  return groups;
}

Tensor viewed_as(const Tensor& tensor, const Distribution& distribution) {
  const Shape shape = distribution.box(tensor.mesh().rank()).shape;
  const Tensor source = fit_for(tensor, shape);
  return source.view(source.mesh(), distribution, reshaped(source.tile(), shape));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape result_shape = with_inferred_size(x, shape);
  if (result_shape == x.shape()) return autograd::unchanged(x);
  const Regrouping groups = regroup(x.shape(), result_shape);
  // Sizes with a small common divisor could be cut in few places, and would crowd onto few ranks.
  if (!groups.nests) return reshape(reshape(x, groups.merged), result_shape);
  Call call({.name = "reshape",
             .signature = groups.before + "->" + groups.after,
             .scaled = groups.before,
             .linearity = Linearity::each,
             .result_shape = result_shape},
            {x});
  return call.finish(viewed_as(call.input(), call.plan().results[0]), [](Backward& backward) {
    backward.add(0, viewed_as(backward.gradient(), backward.distribution(0)));
  });
}

Tensor permute(const Tensor& x, const std::vector<int>& order) {
  const std::string letters = dim_letters(x.shape().size());
  std::vector<int> dims;
  std::string result;
  for (const int dim : order) result += letters[dims.emplace_back(dim_index("permute", x, dim))];
  if (!std::is_permutation(result.begin(), result.end(), letters.begin(), letters.end())) {
    refuse("permute", {x}, "the order must name each dimension once");
  }
  if (result == letters) return autograd::unchanged(x);
  Call call({.name = "permute", .signature = letters + "->" + result, .linearity = Linearity::each},
            {x});
  const Tensor& input = call.input();
  Tensor y = call.finish(
      input.view(input.mesh(), call.plan().results[0], permuted(input.tile(), dims)), nullptr);
  if (y.history()) autograd::slot_of(y)->node->restoring_order = inverse(dims);
  return y;
}

Tensor transpose(const Tensor& x, int first, int second) {
  std::vector<int> order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  const int a = dim_index("transpose", x, first), b = dim_index("transpose", x, second);
  std::swap(order[a], order[b]);
  return permute(x, order);
}

}  // namespace shardmesh
