#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh {

/// While it lives, lists what this thread's tensor operations do. Of nested scopes the innermost
/// gets the entries. Nothing here is collective.
class Explain {
 public:
  /// Communication that the library inserted.
  struct Move {
    /// "all-gather", "all-reduce", "reduce-scatter", "all-to-all", "permute" or "gemm".
    std::string kind;
    std::vector<std::string> axes;
    Index bytes = 0;  ///< Sent by this rank; for "gemm", by the rank that sends most.
    std::string detail;
  };
  struct Step {
    std::string operation;
    std::vector<std::string> inputs;  ///< Each with its type, shape and layout.
    std::vector<std::string> outputs;
    std::vector<Move> moves;
  };

  Explain();
  Explain(const Explain&) = delete;
  Explain& operator=(const Explain&) = delete;
  ~Explain();

  const std::vector<Step>& steps() const { return steps_; }
  /// The moves of one kind, or of all kinds.
  Index count(std::string_view kind = {}) const;
  Index bytes() const;

 private:
  friend class TracedStep;

  Explain* outer_;
  std::vector<Step> steps_;
  std::vector<std::size_t> open_;  // The steps under way, innermost last.
};

/// A line for each operation and for each of its moves, then the totals.
std::string to_string(const Explain& explain);

/// A picture of which mesh ranks hold what. Its columns are the parts of the last split dimension,
/// and its rows those of the others.
std::string draw(const Distribution& distribution);

/// Prints `to_string(explain)`.
std::ostream& operator<<(std::ostream& out, const Explain& explain);
/// Prints the type, shape and layout, and the picture of the layout.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// One entry of the current Explain scope, if there is one, which gets the moves made while it
/// lives. For those who write operations.
class TracedStep {
 public:
  explicit TracedStep(std::string_view operation, std::string_view suffix = {});
  TracedStep(const TracedStep&) = delete;
  TracedStep& operator=(const TracedStep&) = delete;
  ~TracedStep();

  void input(const Tensor& tensor) const;
  void output(const Tensor& tensor) const;

  /// Whether a scope is listening.
  static bool wanted();
  /// Adds to the innermost step under way.
  static void add(Explain::Move move);

 private:
  Explain* scope_;
  std::size_t index_ = 0;
};

}  // namespace shardmesh
