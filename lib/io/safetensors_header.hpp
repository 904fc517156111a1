#pragma once

#include <map>
#include <string>

#include "io/tile_file.hpp"
#include "shardmesh/core/file.hpp"
#include "shardmesh/io/stored_tensors.hpp"

namespace shardmesh {

struct SafetensorsHeader {
  std::map<std::string, StoredArray> arrays;
  /// The type names of the tensors that the library cannot read.
  std::map<std::string, std::string> foreign;
  Metadata metadata;
};

/// A file's first bytes, through the end of its JSON.
std::string read_safetensors_start(const File& file);

/// Checks the header against the file's length.
SafetensorsHeader parse_safetensors_start(std::string_view start, Index file_bytes);

/// Lays the arrays out end to end, sets their offsets, and returns the file's first bytes.
std::string encode_safetensors_start(std::map<std::string, StoredArray>& arrays,
                                     const Metadata& metadata);

}  // namespace shardmesh
