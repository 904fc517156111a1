#pragma once

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

/// This rank's traffic with other ranks. Subtract two readings to measure what lies between them.
struct Counters {
  Index bytes_sent = 0;
  Index bytes_received = 0;
  Index network_bytes_sent = 0;  ///< The part of `bytes_sent` that went to other nodes.
  Index messages_sent = 0;       ///< MPI messages and shared-memory records.
  double wait_seconds = 0;       ///< Time inside blocking waits, with the copying done there.

  friend Counters operator-(const Counters& a, const Counters& b) {
    return {a.bytes_sent - b.bytes_sent, a.bytes_received - b.bytes_received,
            a.network_bytes_sent - b.network_bytes_sent, a.messages_sent - b.messages_sent,
            a.wait_seconds - b.wait_seconds};
  }
};

/// The totals of the calling thread since it began, over all groups. Not collective.
Counters comm_counters();

}  // namespace shardmesh
