#pragma once

#include "shardmesh/core/file.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/io/npy_header.hpp"

namespace shardmesh {

/// Reads the part `box` of the dense array that `array` describes into `tile`, converting it.
void read_tile(const File& file, const NpyHeader& array, const Box& box, const View& tile);

/// The reverse of `read_tile`.
void write_tile(const File& file, const NpyHeader& array, const Box& box, const ConstView& tile);

}  // namespace shardmesh
