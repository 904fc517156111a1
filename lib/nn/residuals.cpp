#include "nn/residuals.hpp"

#include <algorithm>

#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/tensor/create.hpp"

namespace shardmesh::nn {
namespace {

/// The parameters that have copies along one set of axes, the last used first.
struct SummedSet {
  std::vector<int> copies;
  std::vector<std::string> axes;  ///< Those of them along which gradients are summed.
  std::vector<const Parameter*> members;
  Index length = 0;
};

std::vector<SummedSet> summed_sets(const Parameters& parameters) {
  std::vector<SummedSet> sets;
  for (const Parameter& parameter : parameters.all()) {
    const auto replicas = parameter.weights.distribution().replica_axes();
    std::vector<int> copies(replicas.begin(), replicas.end());
    std::erase_if(copies,
                  [&](int axis) { return parameters.mesh().shape().axes()[axis].size == 1; });
    std::vector<std::string> axes = data_axes(parameters);
    std::erase_if(axes, [&](const std::string& axis) {
      return std::count(copies.begin(), copies.end(), parameters.mesh().shape().axis_index(axis)) ==
             0;
    });
    if (axes.empty()) continue;
    auto set = std::find_if(sets.begin(), sets.end(), [&](auto& s) { return s.copies == copies; });
    if (set == sets.end()) set = sets.insert(set, SummedSet{copies, axes});
    set->members.insert(set->members.begin(), &parameter);
    set->length += parameter.weights.tile().size();
  }
  return sets;
}

Distribution stacked(const Tensor& weights, const std::vector<std::string>& axes) {
  const MeshShape& mesh = weights.mesh().shape();
  Shape shape{mesh.extent(mesh.axis_indices(axes))};
  for (const Index size : weights.shape()) shape.push_back(size);
  Layout layout = weights.layout();
  layout.dims.insert(layout.dims.begin(), Split(axes));
  return {mesh, shape, layout};
}

}  // namespace

bool keeps_residuals(const GradientMethod& method) {
  const auto compressor = make_compressor(method);
  return compressor != nullptr && compressor->error_feedback();
}

NamedTensors residual_views(const Parameters& parameters, std::vector<ReducerState>& states) {
  const Mesh& mesh = parameters.mesh();
  NamedTensors views;
  auto state = states.begin();
  for (const SummedSet& set : summed_sets(parameters)) {
    state->residual.resize(set.length);
    auto* next = reinterpret_cast<std::byte*>((state++)->residual.data());
    for (const Parameter* parameter : set.members) {
      const Distribution distribution = stacked(parameter->weights, set.axes);
      const Shape shape = distribution.box(mesh.rank()).shape;
      const View tile(next, DType::f32, shape, row_major_strides(shape));
      views.emplace("residual/" + parameter->name, Tensor(mesh, distribution, tile));
      next += tile.bytes();
    }
  }
  return views;
}

void read_residual(const StoredTensors& stored, const std::string& name, const Tensor& residual) {
  if (!stored.contains(name)) return kernels::fill(residual.mutable_tile(), 0);
  const Tensor saved = empty(residual.mesh(), stored.shape(name), residual.layout());
  stored.read(name, saved);
  kernels::reduce(Combine::sum, saved.tile(), residual.mutable_tile());
}

}  // namespace shardmesh::nn
