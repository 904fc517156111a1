#include "shardmesh/tensor/reshard.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "shardmesh/tensor/explain.hpp"
#include "tensor/faults.hpp"
#include "tensor/move.hpp"
#include "tensor/recording.hpp"

namespace shardmesh {
namespace {

Distribution target_of(const Tensor& tensor, const Mesh& mesh, Layout layout) {
  try {
    return {mesh.shape(), tensor.shape(), std::move(layout)};
  } catch (const Error& error) {
    fail("reshard of {}: {}", to_string(tensor), error.what());
  }
}

Layout layout_without(const Tensor& tensor, std::span<const std::string> axes) {
  Layout layout(tensor.layout().dims);
  for (Split& split : layout.dims) split = without_axes(split, axes);
  return layout;
}

/// The layout on `mesh` that gives the tiles to `owners`, if there is one.
std::optional<Layout> layout_for(const MeshShape& mesh, const Shape& cuts,
                                 const std::vector<int>& owners) {
  // One step along an axis would move through the tiles by a fixed stride.
  std::vector<std::pair<Index, int>> strides;
  for (const int axis : axes_in(long_axes(mesh))) {
    const int neighbour = mesh.rank_at(0, std::span(&axis, 1), 1);
    strides.emplace_back(std::find(owners.begin(), owners.end(), neighbour) - owners.begin(), axis);
  }
  std::sort(strides.begin(), strides.end(), std::greater());
  std::vector<int> order;
  std::vector<Split> splits(cuts.size());
  for (int dim = 0; dim < cuts.size(); ++dim) {
    Index parts = 1;
    while (parts < cuts[dim] && order.size() < strides.size()) {
      const Axis& axis = mesh.axes()[order.emplace_back(strides[order.size()].second)];
      splits[dim].axes.push_back(axis.name);
      parts *= axis.size;
    }
    if (parts != cuts[dim]) return std::nullopt;
  }
  for (int tile = 0; tile < mesh.size(); ++tile) {
    if (mesh.position(owners[tile], order) != tile) return std::nullopt;
  }
  return Layout(splits);
}

}  // namespace

Tensor reshard(const Tensor& tensor, Layout layout) {
  return reshard(tensor, tensor.mesh(), std::move(layout));
}

Tensor reshard(const Tensor& tensor, const Mesh& mesh, Layout layout) {
  const Distribution target = target_of(tensor, mesh, std::move(layout));
  const TracedStep step("reshard");
  step.input(tensor);
  const bool stays = mesh == tensor.mesh() && same_tiles(mesh, tensor.distribution(), target);
  const Tensor result =
      stays ? viewed_or_moved(tensor, target) : Tensor(mesh, target, tensor.dtype());
  if (!stays) start_assign(result, tensor).wait();
  step.output(result);
  // As global tensors the two are equal, and so are their gradients.
  return result.with_history(autograd::unchanged(tensor).history());
}

void assign(const Tensor& to, const Tensor& from) {
  if (to.shape() != from.shape()) {
    fail("assign: cannot write {} into {}: the shapes differ", to_string(from), to_string(to));
  }
  const TracedStep step("assign");
  step.input(from);
  step.output(to);
  start_assign(to, from).wait();
}

Tensor replicate(const Tensor& tensor, const std::vector<std::string>& axes) {
  try {
    tensor.mesh().shape().axis_indices(axes);
  } catch (const Error& error) {
    fail("replicate of {}: {}", to_string(tensor), error.what());
  }
  return reshard(tensor, layout_without(tensor, axes));
}

Tensor split(const Tensor& tensor, int dim, const Split& how) {
  Layout layout = layout_without(tensor, how.axes);
  layout.dims[dim_index("split", tensor.distribution(), dim)] = how;
  return reshard(tensor, std::move(layout));
}

Tensor shard(const Tensor& tensor, const Shape& cuts, const std::vector<int>& owners) {
  const Mesh& mesh = tensor.mesh();
  std::vector<int> ranks(mesh.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  double tiles = 1;
  for (const Index parts : cuts) tiles *= static_cast<double>(std::max<Index>(parts, 0));
  if (cuts.size() != tensor.shape().size() || tiles != mesh.size()) {
    fail("shard: cuts {} do not give {} one tile for each of {} ranks", to_string(cuts),
         to_string(tensor), mesh.size());
  }
  std::vector<int> sorted = owners;
  std::sort(sorted.begin(), sorted.end());
  if (sorted != ranks) {
    fail("shard of {}: the owners [{}] do not name each of {} ranks once", to_string(tensor),
         fmt::join(owners, ", "), mesh.size());
  }
  if (const auto layout = layout_for(mesh.shape(), cuts, owners)) return reshard(tensor, *layout);

  std::vector<Axis> axes;
  Layout layout;
  for (int dim = 0; dim < cuts.size(); ++dim) {
    axes.push_back({fmt::format("dim{}", dim), static_cast<int>(cuts[dim])});
    layout.dims.emplace_back(axes.back().name);
  }
  return reshard(tensor, Mesh(mesh.group().subgroup(owners), axes, {.keep_order = true}), layout);
}

std::vector<double> to_vector(const Tensor& tensor) {
  raise_deferred_faults(tensor.mesh());
  const Tensor whole = replicate(tensor);
  std::vector<double> values(whole.tile().size());
  kernels::copy(whole.tile(), {reinterpret_cast<std::byte*>(values.data()), DType::f64,
                               whole.shape(), row_major_strides(whole.shape())});
  return values;
}

double item(const Tensor& tensor) {
  if (element_count(tensor.shape()) != 1) {
    fail("item: {} has not exactly one element", to_string(tensor));
  }
  return to_vector(tensor)[0];
}

}  // namespace shardmesh
