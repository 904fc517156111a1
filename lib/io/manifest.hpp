#pragma once

#include <map>
#include <string>
#include <vector>

#include "shardmesh/io/stored_tensors.hpp"

namespace shardmesh {

/// What a checkpoint's manifest.json says.
struct Manifest {
  struct Entry {
    DType dtype;
    Distribution distribution;
    /// The shard of each mesh rank; empty if their numbers are the same.
    std::vector<int> shard_of_rank;
    /// Which of the copies along the replica axes was stored.
    int replica = 0;

    int shard(int rank) const { return shard_of_rank.empty() ? rank : shard_of_rank[rank]; }
    bool is_stored_by(int rank) const {
      return distribution.mesh().position(rank, distribution.replica_axes()) == replica;
    }
  };

  /// The subfolder that holds the shards.
  std::string save;
  /// For each shard, the checksum of its header, which holds those of its data.
  std::vector<std::string> shard_checksums;
  std::map<std::string, Entry> tensors;
  Metadata metadata;
};

/// Whether a name is one that `Manifest::save` can have.
bool is_save_name(std::string_view name);

std::string encode_manifest(const Manifest& manifest);

/// Throws on a foreign, newer or damaged manifest.
Manifest parse_manifest(std::string_view text);

}  // namespace shardmesh
