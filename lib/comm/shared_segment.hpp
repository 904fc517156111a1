#pragma once

#include <mpi.h>

#include <cstddef>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh::detail {

/// Zeroed memory that the ranks of a node share, one equal part for each. It has no name once it
/// exists, so a killed job leaves nothing behind, and its destruction is not collective.
class SharedSegment {
 public:
  /// Collective over `node`. If any rank cannot have its part, the segment is empty on all.
  SharedSegment(MPI_Comm node, Index part_bytes);
  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;
  ~SharedSegment() { unmap(); }

  bool empty() const { return base_ == nullptr; }
  std::byte* part(int rank) const { return base_ + rank * part_bytes_; }

 private:
  void unmap();

  std::byte* base_ = nullptr;
  Index part_bytes_;
  Index bytes_ = 0;
};

}  // namespace shardmesh::detail
