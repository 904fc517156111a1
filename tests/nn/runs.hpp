#pragma once

#include <string>
#include <vector>

#include "shardmesh/nn/decoder.hpp"
#include "shardmesh/nn/trainer.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/compare.hpp"
#include "support/worlds.hpp"

namespace testing {

namespace sm = shardmesh;
namespace nn = shardmesh::nn;

/// Meshes of all ranks.
inline std::vector<std::string> mesh_names() {
  switch (world().size()) {
    case 2: return {"data=2", "x=2", "y=2", "expert=2"};
    case 3: return {"data=3", "y=3"};
    case 4: return {"x=2,y=2", "data=2,expert=2", "data=2,y=2"};
    case 6: return {"x=2,y=3", "data=3,x=2"};
    default: return {"data=" + std::to_string(world().size())};
  }
}

inline sm::Mesh mesh_named(const std::string& name) { return {world(), nn::parse_mesh(name)}; }

/// This rank by itself.
inline sm::Mesh lone_mesh() { return {MPI_COMM_SELF, {{"data", 1}}}; }

/// No size divides evenly on every mesh, and some ranks of six get no sequence.
struct Setup {
  nn::DecoderConfig model{.vocabulary = 23,
                          .positions = 7,
                          .layers = 3,
                          .width = 20,
                          .heads = 5,
                          .experts = 4,
                          .query_layer = true};
  sm::Index batch = 5;
  sm::Index parts = 1;
  bool shard_weights = false;
  nn::ParameterOptions parameters;
  nn::TrainerOptions trainer{.optimizer = {.rate = {.peak = 1e-2, .warmup = 3}}};
};

/// A model that learns to count in threes. Sequence i has labels for all but its last i tokens.
struct Run {
  Run(const sm::Mesh& mesh, const Setup& chosen)
      : setup(chosen),
        parameters(nn::Parallelism(mesh, setup.shard_weights), setup.parameters),
        model(parameters, setup.model),
        trainer(parameters, setup.trainer) {}

  sm::Tensor tokens(sm::Range rows, bool targets) const {
    const sm::Index length = setup.model.positions;
    const auto token = [&](sm::Index index) {
      const sm::Index row = rows.begin + index / length, place = index % length;
      if (targets && place >= length - row) return -1.0;
      const auto first = sm::RandomKey(trainer.steps()).bits(row) % 100;
      return static_cast<double>((first + 3 * (place + int{targets})) % setup.model.vocabulary);
    };
    return sm::generate(parameters.mesh(), {rows.size(), length}, parameters.parallelism().tokens(),
                        token, sm::DType::i32);
  }

  /// Each step's loss and gradient norm.
  std::vector<double> train(int steps) {
    const auto labelled = [&](sm::Range rows) {
      return static_cast<double>(rows.size()) *
             (setup.model.positions - (rows.begin + rows.end - 1) / 2.0);
    };
    const auto objective = [&](sm::Index part, const nn::Mode& mode) {
      const sm::Range rows = sm::balanced_part({0, setup.batch}, setup.parts, part);
      nn::Objective result = model.objective(tokens(rows, false), tokens(rows, true), mode);
      result.share = labelled(rows) / labelled({0, setup.batch});
      return result;
    };
    std::vector<double> record;
    for (int step = 0; step < steps; ++step) {
      const nn::StepReport report = trainer.step(setup.parts, objective);
      record.insert(record.end(), {report.loss, report.gradient_norm});
    }
    return record;
  }

  std::vector<double> weights() const {
    std::vector<double> all;
    for (const nn::Parameter& parameter : parameters.all()) {
      const std::vector<double> values = sm::to_vector(parameter.weights);
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  Setup setup;
  nn::Parameters parameters;
  nn::Decoder model;
  nn::Trainer trainer;
};

}  // namespace testing
