#include "shardmesh/io/checkpoint.hpp"

#include <numeric>

#include "io/damage.hpp"
#include "io/manifest.hpp"
#include "shardmesh/tensor/create.hpp"
#include "support/catch.hpp"
#include "support/shared_folder.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"
#include "tensor/faults.hpp"

namespace fs = std::filesystem;
using sm::DType;
using sm::Index;

namespace {

void save_filled(const sm::Mesh& mesh, const fs::path& folder, double value) {
  sm::save_checkpoint(mesh.group(), folder, {{"w", sm::full(mesh, {60, 60}, {"x", "y"}, value)}});
}

void require_filled(const sm::Mesh& mesh, const fs::path& folder, double value) {
  const sm::Tensor w = sm::empty(mesh, {60, 60}, {"y", "x"});
  sm::open_checkpoint(mesh.group(), folder).read("w", w);
  REQUIRE(testing::tile_error(w, std::vector(3600, value)) == 0);
}

Index entries_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

}  // namespace

TEST_CASE("a checkpoint loads on any mesh and rank count") {
  const testing::SharedFolder folder;
  const sm::Group world = testing::world();
  std::vector<int> reversed(world.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  std::vector<sm::Mesh> meshes = testing::meshes_2d();
  meshes.emplace_back(world.subgroup(reversed), meshes.back().shape());

  testing::Dice dice(1);
  sm::NamedTensors tensors;
  std::map<std::string, std::vector<double>> values;
  for (int number = 0; number < 20; ++number) {
    sm::Shape shape;
    for (Index dims = dice.between(0, 3); dims > 0; --dims) shape.push_back(dice.between(0, 9));
    if (number == 0) shape = {1500, 1001};
    const std::string name = "tensor " + std::to_string(number);
    const auto& whole = values[name] = dice.integers(element_count(shape), 0, 100);
    const sm::Mesh& mesh = meshes[number % meshes.size()];
    tensors.emplace(name, sm::generate(
                              mesh, shape, testing::random_layout(dice, mesh.shape(), shape),
                              [&](Index at) { return whole[at]; },
                              dice.one_of({DType::f32, DType::bf16, DType::i64})));
  }
  REQUIRE(!sm::has_checkpoint(world, folder.path() / "new"));
  sm::save_checkpoint(world, folder.path() / "new", tensors, {{"step", "7"}});
  REQUIRE(sm::has_checkpoint(world, folder.path() / "new"));

  meshes.emplace_back(MPI_COMM_SELF, sm::MeshShape{{"x", 1}});
  for (const sm::Mesh& mesh : meshes) {
    const sm::StoredTensors checkpoint = sm::open_checkpoint(mesh.group(), folder.path() / "new");
    REQUIRE(checkpoint.metadata() == sm::Metadata{{"step", "7"}});
    for (const auto& [name, whole] : values) {
      const sm::Shape& shape = checkpoint.shape(name);
      const sm::Tensor tensor =
          sm::empty(mesh, shape, testing::random_layout(dice, mesh.shape(), shape));
      checkpoint.read(name, tensor);
      REQUIRE(testing::tile_error(tensor, whole) == 0);
    }
  }
}

TEST_CASE("a checkpoint of format version 1 still opens") {
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::StoredTensors checkpoint = sm::open_checkpoint(mesh.group(), FIXTURES "/checkpoint-1");
  REQUIRE(checkpoint.metadata().at("step") == "7");
  const sm::Tensor counting = sm::empty(mesh, {3, 2}, {"y", "x"});
  checkpoint.read("counting", counting);
  REQUIRE(testing::tile_error(counting, std::vector<double>{0, 1, 2, 3, 4, 5}) == 0);
}

TEST_CASE("a failed or killed save keeps the last checkpoint, and the next one works") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  save_filled(mesh, folder.path(), 1);
  const std::string error = testing::error_of([&] {
    const testing::FullDisk full(mesh.rank() == mesh.size() - 1);
    save_filled(mesh, folder.path(), 2);
  });
  REQUIRE(error.ends_with("File too large"));
  REQUIRE(entries_in(folder.path()) == 2);
  require_filled(mesh, folder.path(), 1);

  fs::create_directories(folder.path() / "save-0123456789abcdef");
  folder.write("save-0123456789abcdef/shard-00000.safetensors", "half");
  folder.write("notes.txt", "the user's own");
  require_filled(mesh, folder.path(), 1);
  save_filled(mesh, folder.path(), 3);
  require_filled(mesh, folder.path(), 3);
  REQUIRE(entries_in(folder.path()) == 3);
}

TEST_CASE("cut, corrupt, newer and foreign checkpoints are named as such") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  save_filled(mesh, folder.path(), 1);
  const std::string manifest = testing::contents_of(folder.path() / "manifest.json");
  const std::string shard_name = sm::parse_manifest(manifest).save + "/shard-00000.safetensors";
  const std::string shard = testing::contents_of(folder.path() / shard_name);
  const auto load_with = [&](const std::string& name, const std::string& contents) {
    folder.write(name, contents);
    require_filled(mesh, folder.path(), 1);
  };
  const auto edited = [](std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.rfind(from), from.size(), to);
  };
  REQUIRE_ERROR(load_with(shard_name, edited(shard, "\x80?", "\x81?")),
                "the checksum of \"w\" does not match");
  REQUIRE_ERROR(load_with(shard_name, edited(shard, "F32", "I32")), "header's checksum");
  REQUIRE_ERROR(load_with(shard_name, shard.substr(0, shard.size() - 1)), "cut short");
  load_with(shard_name, shard);
  load_with("manifest.json", "\xEF\xBB\xBF" + edited(manifest, "\n", "\r\n"));
  REQUIRE_ERROR(load_with("manifest.json", edited(manifest, "f32", "i32")), "corrupt");
  REQUIRE_ERROR(load_with("manifest.json", manifest.substr(0, 99)), "malformed JSON");
  REQUIRE_ERROR(load_with("manifest.json", "{}"), "not a shardmesh checkpoint");
  REQUIRE_ERROR(load_with("manifest.json", edited(manifest, "\"version\": 1", "\"version\": 2")),
                "format version 2");
  REQUIRE_ERROR(save_filled(mesh, folder.path(), 2), "format version 2");
  load_with("manifest.json", manifest);
}

TEST_CASE("a damaged manifest gives an error, or the same contents") {
  if (testing::world().size() > 1) return;
  const std::string manifest = testing::contents_of(FIXTURES "/checkpoint-1/manifest.json");
  testing::Dice dice(3);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string again = manifest;
    try {
      again =
          encode_manifest(sm::parse_manifest(testing::damaged(manifest, manifest.size(), dice)));
    } catch (const std::exception&) {
      continue;
    }
    REQUIRE(again == manifest);
  }
}

TEST_CASE("a fault in one rank's data keeps the last checkpoint") {
  if (testing::world().size() == 1) return;
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  save_filled(mesh, folder.path(), 1);
  sm::defer_fault(mesh, mesh.rank() == 1 ? std::optional<std::string>("index 9") : std::nullopt);
  REQUIRE_ERROR(save_filled(mesh, folder.path(), 2), "index 9");
  const sm::Tensor w = sm::empty(mesh, {60, 60}, {"x", "y"});
  sm::open_checkpoint(mesh.group(), folder.path()).read("w", w);
  REQUIRE(testing::tile_error(w, std::vector<double>(3600, 1)) == 0);
}
