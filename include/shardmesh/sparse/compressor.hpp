#pragma once

#include <functional>
#include <span>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/random.hpp"
#include "shardmesh/core/shape.hpp"
#include "shardmesh/kernels/select.hpp"

namespace shardmesh {

using kernels::Magnitudes;
using kernels::Picks;

/// A gradient with its residual, as a compressor sees it. The two are added and measured in the
/// first pass that anybody asks for, so a compressor's own first look costs no pass over memory.
class CompressorInput {
 public:
  using Visitor = FunctionRef<void(Range block, std::span<const float> values)>;

  /// The sum replaces `gradient`. An empty `residual` counts as zeros.
  explicit CompressorInput(std::span<float> gradient, std::span<const float> residual = {})
      : values_(gradient), residual_(residual) {}

  Index size() const { return std::ssize(values_); }
  /// One value, without a pass. It need not be finite.
  float peek(Index index) const {
    return values_[index] + (residual_.empty() ? 0 : residual_[index]);
  }
  bool finite();

  // These throw unless all values are finite. Let that pass: the reducer then sends every value.

  /// Visits the values in blocks, from several threads.
  void for_each_block(Visitor visit);
  std::span<const float> values();
  const Magnitudes& magnitudes();

 private:
  void scan(Visitor visit);
  void require_finite();

  std::span<float> values_;
  std::span<const float> residual_;  // Empty once it is added.
  Magnitudes magnitudes_;
  bool scanned_ = false;
};

/// What a compressor has decided to send of one gradient.
struct Selection {
  /// Writes what to send of `block`, a run of the gradient's indices: ascending offsets from
  /// `block.begin`, and a value for each. Returns their number. There is room for the whole block
  /// and `kernels::selection_slack` more. It is called once for each block, from several threads.
  std::function<Index(Range block, Picks picks)> pick;
  /// Values of exactly this magnitude travel as one bit of sign.
  float shared_magnitude = 0;
};

/// Chooses the values of a gradient that a GradientReducer sends; the others count as 0. Derive
/// from it for a method of your own. Nothing here communicates.
class Compressor {
 public:
  virtual ~Compressor() = default;

  /// `gradient` may be empty, and its values outlive the selection. `random` is independent between
  /// ranks, calls and buckets.
  virtual Selection select(CompressorInput& gradient, RandomKey random) const = 0;

  /// Whether the reducer keeps what was not sent, and adds it to the next gradient.
  virtual bool error_feedback() const { return false; }
};

}  // namespace shardmesh
