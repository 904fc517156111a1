#pragma once

#include <filesystem>

#include "shardmesh/io/stored_tensors.hpp"

// Checkpoints: a folder of safetensors shards, one for each rank, under a versioned manifest with
// checksums. They load on any mesh. docs/files.md gives the format. All ranks must see the folder
// at the same path, and any failure is thrown on every rank.
namespace shardmesh {

/// Replaces the checkpoint in `folder`, which is created if need be. If this fails or is killed at
/// any moment, the folder holds the old checkpoint or the new one, whole. The tensors are on meshes
/// over the ranks of `group`, and have no pending sum; rank 0's metadata is stored. Throws rather
/// than replace a manifest that it cannot read. Collective.
void save_checkpoint(const Group& group, const std::filesystem::path& folder,
                     const NamedTensors& tensors, const Metadata& metadata = {});

/// Whether a checkpoint was ever completed in `folder`. Collective.
bool has_checkpoint(const Group& group, const std::filesystem::path& folder);

/// Reads the manifest. Throws if it is missing, damaged or from a newer format. Whatever is read
/// later is checked against its checksums. Collective.
StoredTensors open_checkpoint(const Group& group, const std::filesystem::path& folder);

}  // namespace shardmesh
