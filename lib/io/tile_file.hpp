#pragma once

#include <span>

#include "shardmesh/core/function_ref.hpp"
#include "shardmesh/core/view.hpp"
#include "shardmesh/io/npy_header.hpp"

namespace shardmesh {

/// A dense array in a file. Every format that the library reads stores its arrays as .npy does.
using StoredArray = NpyHeader;

/// Reads the part `box` of `array` into `tile`, converting it. `read_at` fills bytes from an offset
/// in the file, and is called with rising offsets.
void read_tile(FunctionRef<void(Index, std::span<std::byte>)> read_at, const StoredArray& array,
               const Box& box, const View& tile);

/// The reverse of `read_tile`.
void write_tile(FunctionRef<void(Index, std::span<const std::byte>)> write_at,
                const StoredArray& array, const Box& box, const ConstView& tile);

}  // namespace shardmesh
