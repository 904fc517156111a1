#include "shardmesh/io/safetensors.hpp"

#include "io/damage.hpp"
#include "shardmesh/io/npy.hpp"
#include "shardmesh/tensor/create.hpp"
#include "support/catch.hpp"
#include "support/shared_folder.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"

using sm::DType;
using sm::Index;

namespace {

/// A file laid out by the format's specification, with no help from the library.
std::string safetensors_file(const std::string& json, const std::string& data) {
  const std::uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + json + data;
}

const float six[] = {0, 1, 2, 3, 4, 5};
const std::string sample = safetensors_file(
    R"({"w":{"dtype":"F32","shape":[2,3],"data_offsets":[2,26]},"__metadata__":{"format":"pt"},)"
    R"("half":{"dtype":"F16","shape":[],"data_offsets":[0,2]},)"
    R"("none":{"dtype":"I64","shape":[0],"data_offsets":[26,26]}} )",
    "xx" + std::string(reinterpret_cast<const char*>(six), sizeof six));

}  // namespace

TEST_CASE("a safetensors file by the specification loads in any layout") {
  const testing::SharedFolder folder;
  const sm::StoredTensors file = sm::open_safetensors(testing::world(), folder.write("s", sample));
  REQUIRE(file.names() == std::vector<std::string>{"half", "none", "w"});
  REQUIRE(file.metadata().at("format") == "pt");
  for (const sm::Mesh& mesh : testing::meshes_2d()) {
    const sm::Tensor w = sm::empty(mesh, {2, 3}, {"y", "x"}, DType::bf16);
    file.read("w", w);
    REQUIRE(testing::tile_error(w, std::vector<double>{0, 1, 2, 3, 4, 5}) == 0);
    file.read("none", sm::empty(mesh, {0}, {"x"}));
    REQUIRE_ERROR(file.read("half", w), "of type \"F16\"");
    REQUIRE_ERROR(file.read("v", w), "has no tensor \"v\"");
    REQUIRE_ERROR(file.read("none", w), "which has shape [0]");
  }
}

TEST_CASE("saved safetensors keep names and metadata as text") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  const std::string name = "a \"quoted\\\" ключ\n[[[[[[[[[[[[[[[[[[";
  const auto position = [](Index at) { return double(at); };
  sm::save_safetensors(mesh.group(), folder.path() / "s",
                       {{name, sm::generate(mesh, {3}, {"y"}, position, DType::bf16)},
                        {"b", sm::full(mesh, {}, {}, 7, DType::i64)}},
                       {{name, name}});
  const sm::StoredTensors file = sm::open_safetensors(mesh.group(), folder.path() / "s");
  REQUIRE(file.metadata().at(name) == name);
  REQUIRE(file.dtype(name) == DType::bf16);
  const sm::Tensor vector = sm::empty(mesh, {3}, {}), scalar = sm::empty(mesh, {}, {});
  file.read(name, vector);
  file.read("b", scalar);
  REQUIRE(testing::tile_error(vector, std::vector<double>{0, 1, 2}) == 0);
  REQUIRE(testing::tile_error(scalar, std::vector<double>{7}) == 0);
}

TEST_CASE("an open file keeps its tensors when it is replaced") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Tensor ones = sm::full(mesh, {2}, {"x"}, 1), twos = sm::full(mesh, {2}, {"x"}, 2);
  sm::save_safetensors(mesh.group(), folder.path() / "s", {{"b", ones}});
  const sm::StoredTensors file = sm::open_safetensors(mesh.group(), folder.path() / "s");
  sm::save_safetensors(mesh.group(), folder.path() / "s", {{"a", twos}, {"b", twos}});
  file.read("b", twos);
  REQUIRE(testing::tile_error(twos, std::vector<double>{1, 1}) == 0);
}

TEST_CASE("ranks may differ in their metadata, but not in the file or the tensors") {
  if (testing::world().size() == 1) return;
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  const sm::Group& group = mesh.group();
  const auto path = folder.path() / "s";
  const bool first = group.rank() == 0;
  const sm::Tensor w = sm::generate(mesh, {2, 3}, {"x", "y"}, [](Index at) { return double(at); });
  const sm::Tensor turned = sm::zeros(mesh, {3, 2}, {"x", "y"});
  sm::save_safetensors(group, path, {{"w", w}}, {{"host", std::string(first ? 1 : 99, 'h')}});

  REQUIRE_ERROR(sm::save_safetensors(group, path, {{first ? "v" : "w", w}}), "the ranks differ");
  REQUIRE_ERROR(sm::save_npy(first ? w : turned, path), "the ranks differ");
  REQUIRE_ERROR(sm::save_npy(w, first ? path : folder.path() / "t"), "the ranks differ");
  if (mesh.size("x") == mesh.size("y")) {
    const sm::Tensor in_row = sm::zeros(mesh.submesh({"y"}), {4}, {"y"});
    const auto own = folder.path() / std::to_string(mesh.coordinate("y"));
    REQUIRE_ERROR(sm::save_safetensors(mesh.group("x"), own, {{"w", in_row}}),
                  "not over the ranks");
  }
  const sm::StoredTensors file = sm::open_safetensors(group, path);
  const sm::Tensor read = sm::empty(mesh, {2, 3}, {});
  file.read("w", read);
  REQUIRE(testing::tile_error(read, std::vector<double>{0, 1, 2, 3, 4, 5}) == 0);
  REQUIRE(file.metadata().at("host") == "h");

  sm::save_npy(w, folder.path() / "n");
  const auto other = folder.write("other", std::string(1000, 'x'));
  REQUIRE_ERROR(sm::open_safetensors(group, first ? path : other), "must see the same file");
  REQUIRE_ERROR(sm::load_npy(mesh, first ? folder.path() / "n" : other, {}),
                "must see the same file");
}

TEST_CASE("offsets are checked against shapes and the file") {
  const testing::SharedFolder folder;
  const auto open = [&](const std::string& contents) {
    sm::open_safetensors(testing::world(), folder.write("s", contents));
  };
  const auto with = [](const std::string& shape, const std::string& offsets) {
    return safetensors_file(
        R"({"w":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "four");
  };
  REQUIRE_ERROR(open(with("[1000,1000]", "[0,4]")), "takes 4000000 bytes, but its offsets span 4");
  REQUIRE_ERROR(open(with("[0]", "[0,0]")), "leave a gap");
  REQUIRE_ERROR(open(with("[1]", "[-4,0]")), "expected a count");
  REQUIRE_ERROR(open(sample.substr(0, sample.size() - 1)), "cut short");
  REQUIRE_ERROR(open(sample.substr(0, 30)), "cut short in its header");
  REQUIRE_ERROR(open("version https://git-lfs"), "does not begin as a safetensors file");
  REQUIRE_ERROR(open(safetensors_file("{", "")), "malformed JSON");
  REQUIRE_ERROR(open(safetensors_file(std::string(100'000, '['), "")), "nests");
}

TEST_CASE("a damaged safetensors file gives an error, or tensors that can be read") {
  if (testing::world().size() > 1) return;
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().front();
  testing::Dice dice(2);
  for (int trial = 0; trial < 3000; ++trial) {
    std::optional<sm::StoredTensors> file;
    const auto path = folder.write("s", testing::damaged(sample, sample.size(), dice));
    const std::string error =
        testing::error_of([&] { file = sm::open_safetensors(mesh.group(), path); });
    REQUIRE((file || error.starts_with("cannot read")));
    if (file && testing::error_of([&] { file->shape("w"); }) == "no error")
      file->read("w", sm::empty(mesh, file->shape("w"), {}));
  }
}
