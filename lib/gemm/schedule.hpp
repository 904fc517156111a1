#pragma once

#include <variant>
#include <vector>

#include "gemm/pattern.hpp"

namespace shardmesh::gemm_detail {

/// A step's position in its schedule.
using StepId = int;

/// Some elements of a rank's own tile or of a work buffer, oriented as the matrix is stored.
struct Place {
  static constexpr int in_tile = -1;

  Operand operand = A;
  int buffer = in_tile;
  Index offset = 0;  ///< Where in the buffer its row-major panel starts,
  Index width = 0;   ///< and that panel's row stride.
  Runs rows, cols;

  Index size() const { return rows.size() * cols.size(); }
};

/// What becomes of the values that a step writes over.
enum class Keep : std::uint8_t { nothing, all, beta };

/// Posts a send, which starts once the receives `after` are done.
struct Send {
  int peer;
  Place from;
  std::vector<StepId> after;
};

/// Posts a receive.
struct Receive {
  int peer;
  Place to;
  /// For the cost model: the step of this rank at which the peer should be sending, if that is
  /// later than this one, and the transfers in a row that bring the data.
  StepId sent_at = -1;
  int hops = 1;
};

/// Blocks until a send or a receive is done.
struct Wait {
  StepId transfer;
};

/// c = alpha op(a) op(b) + what is kept of c. Transfers advance meanwhile.
struct Product {
  Place a, b, c;
  Keep keep;
};

/// to = from + what is kept of `to`.
struct Copy {
  Place from, to;
  Keep keep;
};

using Step = std::variant<Send, Receive, Wait, Product, Copy>;

/// What one rank does, in order. Each matrix has its own stream to each peer.
struct Schedule {
  std::vector<Step> steps;
  std::vector<Index> buffer_bytes;
};

/// A pure function of its arguments. With K = 0 it does nothing, not even apply beta.
Schedule make_schedule(const Pattern& pattern, int rank);

}  // namespace shardmesh::gemm_detail
