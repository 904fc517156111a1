#pragma once

#include <filesystem>

#include "shardmesh/io/stored_tensors.hpp"

// Hugging Face's safetensors files, holding whole tensors. All ranks must see the file at the same
// path. Each touches only its own part, and any failure is thrown on every rank.
namespace shardmesh {

/// Replaces the file atomically. The tensors are on meshes over the ranks of `group`, and have no
/// pending sum. Collective.
void save_safetensors(const Group& group, const std::filesystem::path& path,
                      const NamedTensors& tensors, const Metadata& metadata = {});

/// Reads the header, which may take up to 100 MB, and checks every tensor's offsets against its
/// shape and the file's length. Tensors of types that the library lacks, such as F16, are refused
/// only if they are asked for. Collective.
StoredTensors open_safetensors(const Group& group, const std::filesystem::path& path);

}  // namespace shardmesh
