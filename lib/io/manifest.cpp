#include "io/manifest.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/checksum.hpp"
#include "io/json_text.hpp"

namespace shardmesh {
namespace {

constexpr char format_name[] = "shardmesh-checkpoint";
constexpr Index format_version = 1;

/// Of the compact form, so that an editor's line ends or indentation do no harm.
std::string checksum_of_value(const Json& value) {
  const std::string text = value.dump();
  return checksum_of(std::span(text));
}

Json encode_entry(const Manifest::Entry& entry) {
  const Distribution& distribution = entry.distribution;
  Json mesh = Json::array(), layout = Json::array();
  for (const Axis& axis : distribution.mesh().axes())
    mesh.push_back({{"name", axis.name}, {"size", axis.size}});
  for (const Split& split : distribution.layout().dims) {
    layout.push_back(
        {{"axes", split.axes}, {"granule", split.granule}, {"boundaries", split.boundaries}});
  }
  return {{"dtype", to_string(entry.dtype)},
          {"shape", std::vector(distribution.shape().begin(), distribution.shape().end())},
          {"mesh", mesh},
          {"layout", layout},
          {"shard_of_rank", entry.shard_of_rank},
          {"replica", entry.replica}};
}

int index_below(const Json& value, Index limit) {
  const Index index = count_from(value);
  if (index >= limit) fail("the number {} is out of range", index);
  return static_cast<int>(index);
}

Manifest::Entry parse_entry(const Json& json, Index shards) {
  std::vector<Axis> axes;
  for (const Json& axis : json.at("mesh")) {
    axes.push_back({axis.at("name").get<std::string>(), index_below(axis.at("size"), shards + 1)});
  }
  Layout layout;
  for (const Json& item : json.at("layout")) {
    Split& split = layout.dims.emplace_back(item.at("axes").get<std::vector<std::string>>());
    split.granule = count_from(item.at("granule"));
    for (const Json& boundary : item.at("boundaries"))
      split.boundaries.push_back(count_from(boundary));
  }
  Manifest::Entry entry{parse_dtype(json.at("dtype").get<std::string>()),
                        {std::move(axes), shape_from(json.at("shape")), std::move(layout)}};
  const MeshShape& mesh = entry.distribution.mesh();
  for (const Json& shard : json.at("shard_of_rank"))
    entry.shard_of_rank.push_back(index_below(shard, shards));
  if (mesh.size() != shards ||
      (!entry.shard_of_rank.empty() && std::ssize(entry.shard_of_rank) != shards)) {
    fail("mesh {} does not match its {} shards", to_string(mesh), shards);
  }
  entry.replica = index_below(json.at("replica"), mesh.extent(entry.distribution.replica_axes()));
  return entry;
}

}  // namespace

bool is_save_name(std::string_view name) {
  constexpr std::string_view prefix = "save-";
  return name.size() == prefix.size() + 16 && name.starts_with(prefix) &&
         name.find_first_not_of("0123456789abcdef", prefix.size()) == std::string_view::npos;
}

std::string encode_manifest(const Manifest& manifest) {
  Json contents{{"save", manifest.save},
                {"shards", manifest.shard_checksums},
                {"tensors", Json::object()},
                {"metadata", manifest.metadata}};
  for (const auto& [name, entry] : manifest.tensors)
    contents["tensors"][name] = encode_entry(entry);
  const Json json{{"format", format_name},
                  {"version", format_version},
                  {"checksum", checksum_of_value(contents)},
                  {"contents", contents}};
  return json.dump(1) + '\n';
}

Manifest parse_manifest(std::string_view text) {
  const Json json = parse_json(text);
  if (!json.contains("format") || json["format"] != format_name)
    fail("it is not a shardmesh checkpoint's manifest");
  const Index version = count_from(json.at("version"));
  if (version > format_version) {
    fail("it has format version {}, and this shardmesh reads up to {}; use a newer one", version,
         format_version);
  }
  const Json& contents = json.at("contents");
  if (version < 1 || json.at("checksum") != checksum_of_value(contents))
    fail("it is corrupt: its checksum does not match");

  Manifest manifest{contents.at("save").get<std::string>(),
                    contents.at("shards").get<std::vector<std::string>>(),
                    {},
                    contents.at("metadata").get<Metadata>()};
  if (!is_save_name(manifest.save)) fail("{:?} is not the name of a save", manifest.save);
  for (const auto& [name, entry] : contents.at("tensors").get_ref<const Json::object_t&>()) {
    manifest.tensors.emplace(name, parse_entry(entry, std::ssize(manifest.shard_checksums)));
  }
  return manifest;
}

}  // namespace shardmesh
