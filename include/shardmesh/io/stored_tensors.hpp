#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"

namespace shardmesh {

using NamedTensors = std::map<std::string, Tensor>;
/// Text that is stored with tensors. It must be UTF-8.
using Metadata = std::map<std::string, std::string>;

namespace detail {
class TensorSource;
}

/// An open safetensors file or checkpoint. Only `read` is collective.
class StoredTensors {
 public:
  explicit StoredTensors(std::shared_ptr<const detail::TensorSource> source)
      : source_(std::move(source)) {}

  const Metadata& metadata() const;
  /// In alphabetical order.
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const;
  /// These two throw if there is no tensor of that name.
  const Shape& shape(const std::string& name) const;
  DType dtype(const std::string& name) const;

  /// Fills `tensor`, which has the stored shape but any type, strides and layout without a pending
  /// sum. Each rank reads only what its tile needs. Collective over the tensor's mesh; after a
  /// failure its values are unspecified.
  void read(const std::string& name, const Tensor& tensor) const;

 private:
  std::shared_ptr<const detail::TensorSource> source_;
};

}  // namespace shardmesh
