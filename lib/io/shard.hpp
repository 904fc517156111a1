#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "io/safetensors_header.hpp"

// A checkpoint's shard: a safetensors file of one rank's tiles. Its metadata gives, under each
// tile's name, a checksum for each block of its bytes, so that a part can be checked by itself.
namespace shardmesh {

/// Writes and syncs a new shard, and returns the checksum of its header.
std::string write_shard(const std::filesystem::path& path,
                        const std::map<std::string, ConstView>& tiles);

class ShardReader {
 public:
  /// Throws unless the header has the given checksum.
  ShardReader(std::filesystem::path path, const std::string& header_checksum);

  /// Reads the part `box` of a tile that must have the given type and shape.
  void read(const std::string& name, DType dtype, const Shape& shape, const Box& box,
            const View& into) const;

 private:
  std::filesystem::path path_;
  SafetensorsHeader header_;
};

}  // namespace shardmesh
