#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "io/tile_file.hpp"
#include "shardmesh/tensor/tensor.hpp"

// Files that hold whole tensors, and that all ranks read or write at once.
namespace shardmesh {

/// Throws unless a tensor can be stored by the ranks of `group`.
void require_storable(std::string_view name, const Tensor& tensor, const Group& group);

/// Replaces a file atomically with `header` and then the arrays. Collective.
void write_whole_file(const Group& group, const std::filesystem::path& path,
                      std::string_view header,
                      const std::vector<std::pair<StoredArray, Tensor>>& arrays);

/// Reads this rank's tile of an array.
void read_own_tile(const std::filesystem::path& path, const StoredArray& array,
                   const Tensor& tensor);

}  // namespace shardmesh
