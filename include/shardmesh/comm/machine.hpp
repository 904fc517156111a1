#pragma once

#include <array>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

/// The cost of moving bytes one way between two ranks.
struct LinkProfile {
  double latency = 0;        ///< Seconds for a small message.
  double bandwidth = 0;      ///< Bytes a second that one rank can send, and receive.
  double cpu_bandwidth = 0;  ///< Bytes sent or received for each second of a core's time.
  friend bool operator==(const LinkProfile&, const LinkProfile&) = default;
};

/// What plans assume of the machine. Plans never depend on a timing, so runs repeat bit for bit.
struct MachineProfile {
  /// One core's rate of matrix multiplication, indexed by DType: f64, f32, bf16.
  std::array<double, 3> core_flops{100e9, 260e9, 520e9};
  int threads = 1;                 ///< The threads of one rank.
  double memory_bandwidth = 16e9;  ///< Bytes a second that one core copies.
  LinkProfile node{1e-6, 50e9, 14e9};
  LinkProfile network;
  Index chunk_bytes = 0;  ///< The largest MPI message.

  /// TCP with 1 Gbit/s a rank, which is what 100 ranks get from a 100 Gbit/s link. Messages stay
  /// under Open MPI's eager limit of 64 KiB: a larger one waits for a handshake, which queues
  /// behind bulk data.
  static MachineProfile tcp() { return {.network = {15e-6, 124e6, 4e9}, .chunk_bytes = 58 << 10}; }
  /// InfiniBand and similar fabrics, which prefer large messages.
  static MachineProfile rdma() { return {.network = {2e-6, 1e9, 12e9}, .chunk_bytes = 512 << 10}; }

  friend bool operator==(const MachineProfile&, const MachineProfile&) = default;
};

}  // namespace shardmesh
