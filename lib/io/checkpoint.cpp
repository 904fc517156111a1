#include "shardmesh/io/checkpoint.hpp"

#include <random>

#include "core/blocks.hpp"
#include "core/fail.hpp"
#include "io/checksum.hpp"
#include "io/json_text.hpp"
#include "io/manifest.hpp"
#include "io/shard.hpp"
#include "io/tensor_source.hpp"
#include "io/whole_file.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh {
namespace {

namespace fs = std::filesystem;

constexpr char manifest_name[] = "manifest.json";
constexpr Index longest_manifest = 1'000'000'000;

fs::path shard_path(const fs::path& folder, const Manifest& manifest, int shard) {
  return folder / manifest.save / fmt::format("shard-{:05}.safetensors", shard);
}

std::string read_manifest_text(const fs::path& folder) {
  const File file(folder / manifest_name, File::Access::read);
  if (file.size() > longest_manifest)
    fail("cannot read {}: it is over 1 GB", (folder / manifest_name).string());
  std::string text(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(text)));
  return text;
}

Manifest parse_manifest_of(const fs::path& folder, std::string_view text) {
  return explaining("cannot read " + (folder / manifest_name).string(),
                    [&] { return parse_manifest(text); });
}

/// Removes what killed or replaced saves have left: all but the one that the manifest names.
void remove_other_saves(const fs::path& folder) {
  const std::string kept = fs::exists(folder / manifest_name)
                               ? parse_manifest_of(folder, read_manifest_text(folder)).save
                               : "";
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::error_code left_for_next_time;
    if ((is_save_name(name) && name != kept) || FileReplacement::is_temporary(name)) {
      fs::remove_all(entry.path(), left_for_next_time);
    }
  }
}

Manifest::Entry entry_for(const Tensor& tensor, const Group& group, Index number) {
  const Distribution& distribution = tensor.distribution();
  // Replicas take turns, which spreads the writing.
  Manifest::Entry entry{
      tensor.dtype(),
      distribution,
      {},
      static_cast<int>(number % distribution.mesh().extent(distribution.replica_axes()))};
  const Group& ranks = tensor.mesh().group();
  if (ranks == group) return entry;
  std::map<int, int> shard_of;
  for (int shard = 0; shard < group.size(); ++shard) shard_of[group.comm_rank(shard)] = shard;
  for (int rank = 0; rank < ranks.size(); ++rank)
    entry.shard_of_rank.push_back(shard_of.at(ranks.comm_rank(rank)));
  return entry;
}

/// Collective. Replacing the manifest is the one step that changes what a reader sees.
void write_and_publish(const Group& group, const fs::path& folder, Manifest& manifest,
                       const std::map<std::string, ConstView>& tiles) {
  std::string own, all(checksum_digits * group.size(), '0');
  agree(group, [&] {
    own = explaining("cannot save a checkpoint", [&] {
      return write_shard(shard_path(folder, manifest, group.rank()), tiles);
    });
  });
  all_gather(group, std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)));
  agree(group, [&] {
    if (group.rank() != 0) return;
    for (int shard = 0; shard < group.size(); ++shard) {
      manifest.shard_checksums.push_back(all.substr(shard * checksum_digits, checksum_digits));
    }
    const std::string text =
        explaining("cannot save a checkpoint", [&] { return encode_manifest(manifest); });
    if (std::ssize(text) > longest_manifest)
      fail("cannot save a checkpoint: its manifest would be over 1 GB");

    replace_file(folder / manifest_name, std::as_bytes(std::span(text)));
  });
}

class CheckpointSource final : public detail::TensorSource {
 public:
  CheckpointSource(const fs::path& folder, Manifest manifest) : manifest_(std::move(manifest)) {
    path = folder;
    metadata = std::move(manifest_.metadata);
    for (const auto& [name, entry] : manifest_.tensors)
      entries.emplace(name, Entry{entry.dtype, entry.distribution.shape()});
  }

  void read_tile_of(const std::string& name, const Tensor& tensor) const override {
    const Manifest::Entry& entry = manifest_.tensors.at(name);
    const Box wanted = tensor.box();
    for (int rank = 0; rank < entry.distribution.mesh().size(); ++rank) {
      const Box stored = entry.distribution.box(rank), common = intersect(stored, wanted);
      if (common.empty() || !entry.is_stored_by(rank)) continue;
      const int shard = entry.shard(rank);
      const auto reader = shards_
                              .try_emplace(shard, shard_path(path, manifest_, shard),
                                           manifest_.shard_checksums[shard])
                              .first;
      reader->second.read(name, entry.dtype, stored.shape, relative_to(common, stored),
                          tensor.mutable_tile().block(relative_to(common, wanted)));
    }
  }

 private:
  Manifest manifest_;
  mutable std::map<int, ShardReader> shards_;
};

}  // namespace

void save_checkpoint(const Group& group, const fs::path& folder, const NamedTensors& tensors,
                     const Metadata& metadata) {
  require_storable(group, folder, tensors);
  Manifest manifest{.metadata = metadata};
  std::map<std::string, ConstView> tiles;
  for (const auto& [name, tensor] : tensors) {
    const Manifest::Entry entry = entry_for(tensor, group, std::ssize(manifest.tensors));
    if (entry.is_stored_by(tensor.mesh().rank()) && tensor.tile().size() > 0)
      tiles[name] = tensor.tile();
    manifest.tensors.emplace(name, entry);
  }
  agree(group, [&] {
    if (group.rank() != 0) return;
    fs::create_directories(folder);
    remove_other_saves(folder);
    std::random_device entropy;
    manifest.save = fmt::format("save-{:08x}{:08x}", entropy(), entropy());
    fs::create_directory(folder / manifest.save);
  });
  manifest.save = broadcast_text(group, manifest.save, 0);

  std::exception_ptr failure;
  try {
    write_and_publish(group, folder, manifest, tiles);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  agree(group, [&] {
    if (group.rank() == 0) remove_other_saves(folder);
    if (failure) std::rethrow_exception(failure);
  });
}

bool has_checkpoint(const Group& group, const fs::path& folder) {
  std::int32_t found = 0;
  agree(group, [&] { found = group.rank() == 0 && fs::exists(folder / manifest_name) ? 1 : 0; });
  broadcast(group, std::span(&found, 1), 0);
  return found != 0;
}

StoredTensors open_checkpoint(const Group& group, const fs::path& folder) {
  std::string text;
  agree(group, [&] {
    if (group.rank() == 0) text = read_manifest_text(folder);
  });
  text = broadcast_text(group, std::move(text), 0);
  return StoredTensors(std::make_shared<CheckpointSource>(folder, parse_manifest_of(folder, text)));
}

}  // namespace shardmesh
