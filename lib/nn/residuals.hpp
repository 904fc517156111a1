#pragma once

#include "shardmesh/nn/parameters.hpp"
#include "shardmesh/sparse/gradient_reducer.hpp"

// What error feedback holds back, as tensors that mean the same on any mesh.
namespace shardmesh::nn {

/// The axes along which a trainer's reducer sums.
inline std::vector<std::string> data_axes(const Parameters& parameters) {
  return parameters.parallelism().present({"data", "expert"});
}

bool keeps_residuals(const GradientMethod& method);

/// Views of the residuals in `states`, which are those of a ParameterReducer of all `parameters`
/// along their `data_axes`. Each has a first dimension for the ranks whose gradients are summed,
/// and then its parameter's.
NamedTensors residual_views(const Parameters& parameters, std::vector<ReducerState>& states);

/// Shares out a residual that any number of ranks saved, or zeros if none did. Collective.
void read_residual(const StoredTensors& stored, const std::string& name, const Tensor& residual);

}  // namespace shardmesh::nn
