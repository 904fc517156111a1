#pragma once

#include <filesystem>
#include <optional>

#include "shardmesh/io/npy_header.hpp"
#include "shardmesh/tensor/tensor.hpp"

// NumPy's .npy files. All ranks must see the file at the same path. Each touches only its own part,
// and any failure is thrown on every rank.
namespace shardmesh {

/// What a file holds. Collective.
NpyHeader inspect_npy(const Group& group, const std::filesystem::path& path);

/// Reads a file in C or Fortran order into row-major tiles, converted to `dtype` if one is given.
/// Collective.
Tensor load_npy(const Mesh& mesh, const std::filesystem::path& path, Layout layout,
                std::optional<DType> dtype = {});

/// Replaces the file atomically; on failure an existing file stays as it was. bf16, which NumPy
/// lacks, is written as f32. Throws on a pending sum. Collective.
void save_npy(const Tensor& tensor, const std::filesystem::path& path,
              ElementOrder order = ElementOrder::c);

}  // namespace shardmesh
