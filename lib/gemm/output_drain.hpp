#pragma once

#include <memory>

#include "gemm/draft.hpp"

namespace shardmesh::gemm_detail {

/// Schedules the way from this rank's products to C. For each round in order: `open`, then `target`
/// and `written` for each part, then `close`.
class OutputDrain {
 public:
  OutputDrain() = default;
  OutputDrain(const OutputDrain&) = delete;
  OutputDrain& operator=(const OutputDrain&) = delete;
  virtual ~OutputDrain() = default;

  /// Whether partial sums leave this rank.
  virtual bool sends() const = 0;
  /// Whether a product needs nothing of its round's panel. Such a one may come in the round before
  /// or after its own, within its band, and without `written`.
  virtual bool is_in_place(Index round, const Stripes& part) const = 0;

  virtual void open(Index round) = 0;
  /// Where the product over `part` goes, and what it keeps of the values there.
  virtual std::pair<Place, Keep> target(Index round, const Stripes& part) = 0;
  virtual void written(const Stripes& part) = 0;
  virtual void close(Index round) = 0;
};

/// Sums into this rank's own tile if C is stationary; otherwise sends partial sums to C's owners,
/// and adds up those that it is sent.
std::unique_ptr<OutputDrain> make_output_drain(Draft& draft);

}  // namespace shardmesh::gemm_detail
