#include <algorithm>
#include <cmath>

#include "shardmesh/gemm/planner.hpp"
#include "shardmesh/nn/parallelism.hpp"

namespace shardmesh::nn {
namespace {

/// Prices the collectives along the axes of one placed mesh.
class Traffic {
 public:
  Traffic(const MeshShape& mesh, std::span<const int> nodes, const MachineProfile& profile)
      : mesh_(mesh), nodes_(nodes), ranks_(place_ranks(mesh, nodes)), profile_(profile) {}

  double size(std::string_view name) const {
    const int axis = find(name);
    return axis < 0 ? 1 : mesh_.axes()[axis].size;
  }

  /// The seconds of `calls` gathers or scatters along an axis, of arrays of `bytes` in all.
  double seconds(std::string_view name, double calls, double bytes) const {
    const double ranks = size(name);
    if (ranks == 1) return 0;
    const double sent = bytes * (ranks - 1) / ranks;
    const LinkProfile& link = crosses_nodes(find(name)) ? profile_.network : profile_.node;
    return calls * (ranks - 1) * link.latency + sent / link.bandwidth +
           2 * sent / link.cpu_bandwidth;
  }

 private:
  int find(std::string_view name) const {
    for (int axis = 0; axis < std::ssize(mesh_.axes()); ++axis) {
      if (mesh_.axes()[axis].name == name) return axis;
    }
    return -1;
  }

  bool crosses_nodes(int axis) const {
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      const int first = mesh_.rank_at(rank, std::span(&axis, 1), 0);
      if (nodes_[ranks_[rank]] != nodes_[ranks_[first]]) return true;
    }
    return false;
  }

  const MeshShape& mesh_;
  std::span<const int> nodes_;
  std::vector<int> ranks_;
  const MachineProfile& profile_;
};

std::vector<int> divisors(int number) {
  std::vector<int> found;
  for (int divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) found.push_back(divisor);
  }
  return found;
}

}  // namespace

double estimate_step(const Workload& work, const MeshShape& mesh, std::span<const int> nodes,
                     const MachineProfile& profile) {
  const Traffic traffic(mesh, nodes, profile);
  const double data = traffic.size("data"), expert = traffic.size("expert");
  const double x = traffic.size("x"), y = traffic.size("y");
  const double layers = work.layers, width = work.width, element = size_of(work.dtype);
  const double expert_layers = work.experts > 0 ? std::floor(layers / 2) : 0;
  const double feed_forward = 8 * width * width;
  const double dense =
      12 * width * width * layers - feed_forward * expert_layers + width * work.vocabulary;
  const double sparse = feed_forward * expert_layers * work.experts;

  // The busiest rank sets the pace. Each token meets two experts.
  const double tokens = std::ceil(work.batch / (data * expert * x)) * work.length;
  const double features = std::ceil(work.heads / y) / work.heads;
  const double active = dense + 2 * feed_forward * expert_layers + layers * width * work.length;
  const double arithmetic = 6 * active * tokens * features /
                            (profile.core_flops[static_cast<int>(work.dtype)] * profile.threads);
  // A rank reads each weight that it multiplies by twice, and writes its gradient.
  const double memory =
      3 * element * (dense / y + sparse / (expert * x * y)) / profile.memory_bandwidth;

  const double products = 4 * layers + 1, activations = tokens * width * element;
  const double reduced = 2 * element * work.gradient_share / (x * y);
  return arithmetic + memory +
         traffic.seconds("y", 4 * products, (x > 1 ? 4 : 2) * products * activations) +
         traffic.seconds("x", 3 * products, (2 * element + 4) * dense / y) +
         traffic.seconds("expert", 4 * expert_layers + 2 * products,
                         8 * expert_layers * activations / y + reduced * dense) +
         traffic.seconds("data", 2 * products, reduced * (dense + sparse) / expert);
}

MeshShape choose_mesh(const Workload& work, const Group& ranks) {
  const Cluster cluster = cluster_of(ranks);
  std::vector<Axis> best;
  double least = INFINITY;
  for (const int expert : divisors(ranks.size())) {
    if (expert > 1 && (work.experts == 0 || work.experts % expert != 0)) continue;
    for (const int x : divisors(ranks.size() / expert)) {
      for (const int y : divisors(ranks.size() / expert / x)) {
        std::vector<Axis> axes{
            {"data", ranks.size() / expert / x / y}, {"expert", expert}, {"x", x}, {"y", y}};
        std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
        if (axes.empty()) axes = {{"data", 1}};
        const double seconds = estimate_step(work, axes, cluster.nodes, cluster.profile);
        if (seconds >= least) continue;
        least = seconds;
        best = axes;
      }
    }
  }
  return best;
}

}  // namespace shardmesh::nn
