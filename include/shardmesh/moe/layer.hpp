#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardmesh/comm/mesh.hpp"
#include "shardmesh/moe/experts.hpp"
#include "shardmesh/moe/gate.hpp"

namespace shardmesh::moe {

/// Where a layer lies on a mesh. Along any other axis, each rank does the same work by itself.
struct Axes {
  /// The axes that split the tokens, which are ordered with the last axis varying fastest.
  std::vector<std::string> tokens;
  /// Those among them that split the experts. The rest hold replicas.
  std::vector<std::string> experts;
};

struct LayerOptions {
  GateOptions gate;
  ExpertKind kind = ExpertKind::relu;
  /// The type in which tokens travel and experts multiply; by default that of the tokens.
  std::optional<DType> precision;
};

struct Weights {
  ConstMatrix router;  ///< width x experts, the same on all ranks.
  ExpertWeights experts;
};

/// Where `Layer::backward` puts its results.
struct Gradients {
  Matrix tokens;
  Matrix router;
  ExpertGradients experts;
};

/// What becomes of the weights' gradients. Those of the tokens are always complete, and replaced.
enum class Reduction : std::uint8_t {
  summed,       ///< Replaced by the gradients of the whole batch.
  partial,      ///< Replaced by this rank's share; the caller sums over the ranks with a copy.
  accumulated,  ///< This rank's share is added to what is there.
};

/// One forward call: its findings, and what its backward needs. A cheap handle that borrows
/// nothing; its memory is freed with the last copy.
class Pass {
 public:
  /// The routes, the losses and the load.
  const Gate& gate() const;
  /// The bytes of tokens and outputs that this rank sent to others. Backward sends as many.
  Index bytes_sent() const;

 private:
  friend class Layer;
  struct State;
  explicit Pass(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Gate, dispatch, experts and combine in one, with the transfers hidden behind the experts'
/// arithmetic. It holds no weights and nothing of any call.
class Layer {
 public:
  /// Not collective. Throws on an unknown axis, or an expert axis that does not split the tokens.
  Layer(const Mesh& mesh, const Axes& axes, const LayerOptions& options = {});
  /// Tokens and experts both split over `group`. Not collective.
  explicit Layer(const Group& group, const LayerOptions& options = {});

  /// Which of a layer's `experts` this rank holds.
  Range local_experts(Index experts) const;

  /// Sets `outputs`, of the shape of `tokens`. A token that no expert takes gives 0. Collective
  /// over the token axes; any rank may have no tokens or no experts.
  Pass forward(const ConstMatrix& tokens, const Weights& weights, const Matrix& outputs,
               const Mode& mode, Mask mask = {}) const;

  /// Takes the tokens and weights of `pass` again, unchanged, and the gradients of the outputs and
  /// of the two losses, the latter the same on all ranks. Collective over the token axes.
  void backward(const Pass& pass, const ConstMatrix& tokens, const Weights& weights,
                const ConstMatrix& output_gradients, const Losses& loss_gradients,
                const Gradients& gradients, Reduction reduction = Reduction::summed) const;

 private:
  Group batch_;     // The ranks that share the tokens.
  Group holders_;   // Those that hold one set of experts between them.
  Group replicas_;  // Those that hold this rank's experts.
  LayerOptions options_;
};

}  // namespace shardmesh::moe
