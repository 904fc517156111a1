#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "shardmesh/io/stored_tensors.hpp"

namespace shardmesh::detail {

/// What a file format provides to StoredTensors.
class TensorSource {
 public:
  struct Entry {
    DType dtype;
    Shape shape;
  };

  TensorSource() = default;
  TensorSource(const TensorSource&) = delete;
  TensorSource& operator=(const TensorSource&) = delete;
  virtual ~TensorSource() = default;

  /// Fills this rank's tile, without communicating. The name and the shape have been checked.
  virtual void read_tile_of(const std::string& name, const Tensor& tensor) const = 0;

  std::filesystem::path path;
  std::map<std::string, Entry> entries;
  /// The type names of the tensors that the library cannot read.
  std::map<std::string, std::string> foreign;
  Metadata metadata;
};

}  // namespace shardmesh::detail
