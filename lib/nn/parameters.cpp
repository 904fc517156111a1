#include "shardmesh/nn/parameters.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"

namespace shardmesh::nn {
namespace {

/// Cuts each tile of a matrix among the ranks that hold copies of it.
Distribution without_copies(const Distribution& whole) {
  const int copies = whole.mesh().extent(whole.replica_axes());
  if (copies == 1 || whole.shape().size() < 2) return whole;
  // The first dimension that can be cut evenly gives the longest runs in memory.
  int dim = 0;
  for (; dim + 1 < whole.shape().size(); ++dim) {
    const Index size = whole.part(dim, 0).size();
    if (size % copies == 0 || size >= Index{8} * copies) break;
  }
  Split split(whole.layout().dims[dim].axes);
  for (const int axis : whole.replica_axes()) {
    if (whole.mesh().axes()[axis].size > 1) split.axes.push_back(whole.mesh().axes()[axis].name);
  }
  for (int part = 0; part < whole.parts(dim); ++part) {
    for (int copy = 0; copy < copies; ++copy) {
      split.boundaries.push_back(balanced_part(whole.part(dim, part), copies, copy).begin);
    }
  }
  split.boundaries.push_back(whole.shape()[dim]);
  Layout layout = whole.layout();
  layout.dims[dim] = split;
  return {whole.mesh(), whole.shape(), layout};
}

/// A view of `whole` in a distribution whose tiles lie inside its own.
Tensor inner_view(const Tensor& whole, const Distribution& inner) {
  Box box = inner.box(whole.mesh().rank());
  for (int dim = 0; dim < box.shape.size(); ++dim) box.origin[dim] -= whole.box().origin[dim];
  return whole.view(whole.mesh(), inner, whole.tile().block(box));
}

void initialize(const Tensor& master, Initial initial, RandomKey key) {
  if (initial.deviation == 0) return kernels::fill(master.mutable_tile(), initial.mean);
  const auto value_at = [&](Index index) {
    return initial.mean + initial.deviation * key.normal(index);
  };
  assign(master,
         generate(master.mesh(), master.shape(), master.layout(), value_at, master.dtype()));
}

void publish_one(const Parameter& parameter) {
  parameter.round();
  assign(parameter.weights, parameter.share_of(parameter.weights));
}

}  // namespace

Tensor Parameter::share_of(const Tensor& whole) const {
  return inner_view(whole, master.distribution());
}

void Parameter::round() const {
  if (master.dtype() == weights.dtype()) return;
  kernels::copy(master.tile(), share_of(weights).mutable_tile());
}

const Parameter& Parameters::operator[](std::string_view name) const {
  for (const Parameter& parameter : all_) {
    if (parameter.name == name) return parameter;
  }
  fail("the model has no parameter '{}'", name);
}

Index Parameters::size() const {
  Index total = 0;
  for (const Parameter& parameter : all_) total += element_count(parameter.master.shape());
  return total;
}

Tensor Parameters::add(std::string name, const Shape& shape, Layout layout, Initial initial,
                       bool wide) {
  if (std::any_of(all_.begin(), all_.end(), [&](const Parameter& p) { return p.name == name; })) {
    fail("the model has two parameters named '{}'", name);
  }
  const DType exact = accumulator_of(options_.dtype);
  const bool narrow = !wide && !options_.wide_gradients && shape.size() > 1;
  const Tensor values = empty(mesh(), shape, std::move(layout), narrow ? options_.dtype : exact);
  const Distribution shares =
      options_.shard_updates ? without_copies(values.distribution()) : values.distribution();
  const Parameter added{
      std::move(name),
      parameter(values, options_.scatter_gradients ? shares.layout() : values.layout()),
      values.dtype() == exact ? inner_view(values, shares) : Tensor(mesh(), shares, exact)};
  if (options_.seed) {
    RandomKey key(*options_.seed);
    for (const char letter : added.name) key = key.fork(static_cast<unsigned char>(letter));
    initialize(added.master, initial, key);
    publish_one(added);
  }
  all_.push_back(added);
  return added.weights;
}

NamedTensors Parameters::state() const {
  NamedTensors state;
  for (const Parameter& parameter : all_)
    state.emplace("weights/" + parameter.name, parameter.master);
  return state;
}

void Parameters::restore(const StoredTensors& stored) const {
  for (const auto& [name, master] : state()) stored.read(name, master);
  publish();
}

void Parameters::publish() const {
  for (const Parameter& parameter : all_) publish_one(parameter);
}

}  // namespace shardmesh::nn
