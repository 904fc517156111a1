#pragma once

#include <functional>
#include <span>

#include "shardmesh/core/random.hpp"
#include "shardmesh/core/shape.hpp"
#include "shardmesh/kernels/select.hpp"

namespace shardmesh {

using kernels::Magnitudes;
using kernels::Picks;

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

  /// `gradient` is finite, may be empty, and outlives the selection. `magnitudes` are its own.
  /// `random` is independent between ranks, calls and buckets.
  virtual Selection select(std::span<const float> gradient, const Magnitudes& magnitudes,
                           RandomKey random) const = 0;

  /// Whether the reducer keeps what was not sent, and adds it to the next gradient.
  virtual bool error_feedback() const { return false; }
};

}  // namespace shardmesh
