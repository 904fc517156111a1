#pragma once

#include <filesystem>
#include <string>

#include "shardmesh/core/shape.hpp"

// The header of a .npy file. Nothing here needs MPI.
namespace shardmesh {

/// Whether the last index varies fastest (C) or the first (Fortran).
enum class ElementOrder : std::uint8_t { c, fortran };

struct NpyHeader {
  DType dtype = DType::f32;
  Shape shape;
  ElementOrder order = ElementOrder::c;
  Index data_offset = 0;  ///< Where the elements begin in the file.
};

/// Reads the header of a version 1, 2 or 3 file of little-endian f64, f32, i64, i32 or u8, and
/// checks that the file is as long as the header says. Throws, naming the file and the fault, on
/// anything else, or on a header past 64 KiB.
NpyHeader read_npy_header(const std::filesystem::path& path);

/// All that comes before the elements in a version 1 file: a multiple of 64 bytes, and 128 for any
/// array of up to two dimensions, so a writer can fill in the length last. Throws on bf16.
std::string encode_npy_header(DType dtype, const Shape& shape,
                              ElementOrder order = ElementOrder::c);

}  // namespace shardmesh
