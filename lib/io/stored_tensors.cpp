#include "shardmesh/io/stored_tensors.hpp"

#include "core/fail.hpp"
#include "io/tensor_source.hpp"
#include "shardmesh/comm/agree.hpp"

namespace shardmesh {
namespace {

const detail::TensorSource::Entry& entry_of(const detail::TensorSource& source,
                                            const std::string& name) {
  if (const auto found = source.entries.find(name); found != source.entries.end())
    return found->second;
  if (const auto found = source.foreign.find(name); found != source.foreign.end()) {
    fail("tensor {:?} in {} is of type {:?}; convert it to F32 or BF16", name, source.path.string(),
         found->second);
  }
  fail("{} has no tensor {:?}", source.path.string(), name);
}

}  // namespace

const Metadata& StoredTensors::metadata() const { return source_->metadata; }

std::vector<std::string> StoredTensors::names() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : source_->entries) all.push_back(name);
  for (const auto& [name, type] : source_->foreign) all.push_back(name);
  std::sort(all.begin(), all.end());
  return all;
}

bool StoredTensors::contains(const std::string& name) const {
  return source_->entries.contains(name) || source_->foreign.contains(name);
}

const Shape& StoredTensors::shape(const std::string& name) const {
  return entry_of(*source_, name).shape;
}

DType StoredTensors::dtype(const std::string& name) const { return entry_of(*source_, name).dtype; }

void StoredTensors::read(const std::string& name, const Tensor& tensor) const {
  if (shape(name) != tensor.shape() || !tensor.layout().pending.empty()) {
    fail("cannot read tensor {:?} of {}, which has shape {}, into {}", name, source_->path.string(),
         to_string(shape(name)), to_string(tensor));
  }
  agree(tensor.mesh().group(), [&] { source_->read_tile_of(name, tensor); });
}

}  // namespace shardmesh
