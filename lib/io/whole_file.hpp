#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "io/tile_file.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/io/stored_tensors.hpp"
#include "shardmesh/tensor/tensor.hpp"

// Files that hold whole tensors, and that all ranks read or write at once.
namespace shardmesh {

/// Comes before any save. Throws on every rank unless all of `group` pass the same path and the
/// same tensors, which it can store, and in which no operation has left a fault. Collective.
void require_storable(const Group& group, const std::filesystem::path& path,
                      const NamedTensors& tensors);

/// Replaces a file atomically with `header` and then the arrays. Collective.
void write_whole_file(const Group& group, const std::filesystem::path& path,
                      std::string_view header,
                      const std::vector<std::pair<StoredArray, Tensor>>& arrays);

/// Throws unless this rank's `file` has the length that rank 0 found at `path`.
void require_shared(const File& file, const std::filesystem::path& path, Index bytes);

/// Reads this rank's tile of an array.
void read_own_tile(const File& file, const StoredArray& array, const Tensor& tensor);

}  // namespace shardmesh
