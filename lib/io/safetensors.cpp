#include "shardmesh/io/safetensors.hpp"

#include "io/json_text.hpp"
#include "io/safetensors_header.hpp"
#include "io/tensor_source.hpp"
#include "io/whole_file.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh {
namespace {

class SafetensorsSource final : public detail::TensorSource {
 public:
  SafetensorsSource(const std::filesystem::path& file, SafetensorsHeader header)
      : arrays_(std::move(header.arrays)) {
    path = file;
    foreign = std::move(header.foreign);
    metadata = std::move(header.metadata);
    for (const auto& [name, array] : arrays_)
      entries.emplace(name, Entry{array.dtype, array.shape});
  }

  void read_tile_of(const std::string& name, const Tensor& tensor) const override {
    read_own_tile(path, arrays_.at(name), tensor);
  }

 private:
  std::map<std::string, StoredArray> arrays_;
};

}  // namespace

void save_safetensors(const Group& group, const std::filesystem::path& path,
                      const NamedTensors& tensors, const Metadata& metadata) {
  std::map<std::string, StoredArray> arrays;
  std::string start;
  agree(group, [&] {
    for (const auto& [name, tensor] : tensors) {
      require_storable(name, tensor, group);
      arrays[name] = {tensor.dtype(), tensor.shape()};
    }
    start = explaining("cannot write " + path.string(),
                       [&] { return encode_safetensors_start(arrays, metadata); });
  });
  require_same(group, "save_safetensors: the length of the header", std::ssize(start));
  std::vector<std::pair<StoredArray, Tensor>> contents;
  for (const auto& [name, tensor] : tensors) contents.emplace_back(arrays[name], tensor);
  write_whole_file(group, path, start, contents);
}

StoredTensors open_safetensors(const Group& group, const std::filesystem::path& path) {
  const std::string context = "cannot read " + path.string();
  std::string start;
  Index file_bytes = 0;
  agree(group, [&] {
    if (group.rank() != 0) return;
    const File file(path, File::Access::read);
    file_bytes = file.size();
    start = explaining(context, [&] { return read_safetensors_start(file); });
  });
  start = broadcast_text(group, std::move(start), 0);
  broadcast(group, std::span(&file_bytes, 1), 0);
  return StoredTensors(std::make_shared<SafetensorsSource>(
      path, explaining(context, [&] { return parse_safetensors_start(start, file_bytes); })));
}

}  // namespace shardmesh
