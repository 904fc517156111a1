#include "io/safetensors_header.hpp"

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "io/json_text.hpp"

namespace shardmesh {
namespace {

constexpr Index prefix_bytes = 8, longest_header = 100'000'000;
constexpr std::string_view type_names[] = {"F64", "F32", "BF16", "I64", "I32", "U8"};  // As DType.
constexpr char metadata_key[] = "__metadata__";

Index bytes_of(const StoredArray& array) {
  return element_count(array.shape) * size_of(array.dtype);
}

}  // namespace

std::string read_safetensors_start(const File& file) {
  std::uint64_t length = 0;
  const Index size = file.size();
  if (size < prefix_bytes) fail("it is cut short in its header");
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > longest_header) fail("it does not begin as a safetensors file does");
  if (size < prefix_bytes + static_cast<Index>(length)) fail("it is cut short in its header");
  std::string start(prefix_bytes + length, '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start;
}

SafetensorsHeader parse_safetensors_start(std::string_view start, Index file_bytes) {
  const Json json = parse_json(start.substr(prefix_bytes));
  const Index data_bytes = file_bytes - std::ssize(start);
  SafetensorsHeader header;
  std::vector<std::pair<Index, Index>> extents;
  for (const auto& [name, entry] : json.get_ref<const Json::object_t&>()) {
    if (name == metadata_key) {
      if (!entry.is_null()) header.metadata = entry.get<Metadata>();
      continue;
    }
    const Json& offsets = entry.at("data_offsets");
    const Index begin = count_from(offsets.at(0)), end = count_from(offsets.at(1));
    if (end < begin) fail("tensor {:?} ends before it begins", name);
    if (end > data_bytes) {
      fail("it is cut short: tensor {:?} ends at byte {} of the data, and there are {}", name, end,
           data_bytes);
    }
    extents.emplace_back(begin, end);
    const auto type = entry.at("dtype").get<std::string>();
    const auto* known = std::find(std::begin(type_names), std::end(type_names), type);
    if (known == std::end(type_names)) {
      header.foreign[name] = type;
      continue;
    }
    const StoredArray array{static_cast<DType>(known - type_names), shape_from(entry.at("shape")),
                            ElementOrder::c, std::ssize(start) + begin};
    if (bytes_of(array) != end - begin) {
      fail("tensor {:?} is {} {}, which takes {} bytes, but its offsets span {}", name, type,
           to_string(array.shape), bytes_of(array), end - begin);
    }
    header.arrays[name] = array;
  }

  std::sort(extents.begin(), extents.end());
  extents.emplace_back(data_bytes, data_bytes);
  for (Index covered = 0; const auto& [begin, end] : extents) {
    if (begin != covered)
      fail("its tensors overlap or leave a gap at byte {} of the data", std::min(begin, covered));
    covered = end;
  }
  return header;
}

std::string encode_safetensors_start(std::map<std::string, StoredArray>& arrays,
                                     const Metadata& metadata) {
  if (arrays.contains(metadata_key)) fail("a tensor cannot be named {}", metadata_key);
  Json json = Json::object();
  if (!metadata.empty()) json[metadata_key] = metadata;
  // Wider types go first, which keeps every tensor aligned.
  Index offset = 0;
  for (const Index width : {8, 4, 2, 1}) {
    for (auto& [name, array] : arrays) {
      if (size_of(array.dtype) != width) continue;
      array.data_offset = offset;
      offset += bytes_of(array);
      json[name] = {{"dtype", type_names[static_cast<int>(array.dtype)]},
                    {"shape", std::vector(array.shape.begin(), array.shape.end())},
                    {"data_offsets", {array.data_offset, offset}}};
    }
  }
  std::string start = std::string(prefix_bytes, '\0') + json.dump();
  start.resize(round_up(std::ssize(start), 8), ' ');
  const Index length = std::ssize(start) - prefix_bytes;
  if (length > longest_header)
    fail("its header would take {} bytes, past the limit of 100 MB", length);
  std::memcpy(start.data(), &length, prefix_bytes);
  for (auto& [name, array] : arrays) array.data_offset += std::ssize(start);
  return start;
}

}  // namespace shardmesh
