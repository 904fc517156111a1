#include "shardmesh/io/npy.hpp"

#include "io/damage.hpp"
#include "shardmesh/tensor/create.hpp"
#include "support/catch.hpp"
#include "support/shared_folder.hpp"
#include "support/tensors.hpp"

using namespace std::string_literals;
using sm::DType;
using sm::Index;

namespace {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A file laid out by the format's specification, with no help from the library.
std::string npy_file(std::string dictionary, const std::string& data, char version = 1) {
  const std::string length_tail(version == 1 ? 1 : 3, '\0');
  dictionary.resize(128 - 10 - length_tail.size(), ' ');
  dictionary += '\n';
  return "\x93NUMPY"s + version + '\0' + char(dictionary.size()) + length_tail + dictionary + data;
}

const std::string matrix_file =
    npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
             bytes_of<float>({0, 1, 2, 3, 4, 5}));

}  // namespace

TEST_CASE("files as NumPy and other programs write them") {
  const testing::SharedFolder folder;
  const std::vector<double> expected{0, 1, 2, 3, 4, 5};
  const std::string fortran = bytes_of<double>({0, 3, 1, 4, 2, 5});
  for (const sm::Mesh& mesh : testing::meshes_2d()) {
    for (const std::string& contents :
         {matrix_file,
          npy_file("{'descr': '<f8', 'fortran_order': True, 'shape': (2, 3), }", fortran, 2),
          npy_file(R"({"shape":(2L,3L,),"fortran_order":True,"descr":"<f8"})", fortran, 3)}) {
      const sm::Tensor tensor = sm::load_npy(mesh, folder.write("a.npy", contents), {"x", "y"});
      REQUIRE(tensor.shape() == sm::Shape{2, 3});
      REQUIRE(testing::tile_error(tensor, expected) == 0);
    }
    const auto position = [](Index at) { return double(at); };
    sm::save_npy(sm::generate(mesh, {2, 3}, {"y", "x"}, position, DType::bf16),
                 folder.path() / "b.npy");
    REQUIRE(testing::contents_of(folder.path() / "b.npy") == matrix_file);
  }
}

TEST_CASE("what is saved in one layout loads in any other") {
  const testing::SharedFolder folder;
  const std::vector<sm::Mesh> meshes = testing::meshes_2d();
  for (int seed = 0; seed < 25; ++seed) {
    CAPTURE(seed);
    testing::Dice dice(seed);
    sm::Shape shape;
    for (Index dims = dice.between(0, 3); dims > 0; --dims) shape.push_back(dice.between(0, 11));
    if (seed == 0) shape = {1201, 1000};
    const auto values = dice.integers(element_count(shape), -100, 100);
    const sm::Mesh &writer = meshes[seed % meshes.size()],
                   &reader = meshes[seed / 2 % meshes.size()];
    const sm::Tensor saved = sm::generate(
        writer, shape, testing::random_layout(dice, writer.shape(), shape),
        [&](Index at) { return values[at]; }, dice.one_of({DType::f32, DType::f64, DType::i32}));
    sm::save_npy(saved, folder.path() / "t.npy",
                 dice.one_of({sm::ElementOrder::c, sm::ElementOrder::fortran}));
    const sm::Tensor loaded = sm::load_npy(reader, folder.path() / "t.npy",
                                           testing::random_layout(dice, reader.shape(), shape),
                                           dice.one_of({DType::f32, DType::bf16}));
    REQUIRE(loaded.shape() == shape);
    REQUIRE(testing::tile_error(loaded, values) == 0);
  }
}

TEST_CASE("cut and malformed files are named as such on every rank") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().front();
  const auto load = [&](const std::string& contents) {
    sm::load_npy(mesh, folder.write("bad.npy", contents), {});
  };
  const auto with = [](const std::string& descr, const std::string& shape) {
    return npy_file("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}",
                    "four");
  };
  REQUIRE_ERROR(load(matrix_file.substr(0, 140)),
                "bad.npy: it is cut short: f32 [2, 3] takes 24 bytes");
  REQUIRE_ERROR(load(matrix_file.substr(0, 50)), "cut short in its header");
  REQUIRE_ERROR(load(matrix_file + "more"), "too long");
  REQUIRE_ERROR(load("1,2,3\n"), "does not begin as a .npy");
  REQUIRE_ERROR(load(""), "does not begin as a .npy");
  REQUIRE_ERROR(load("PK\3\4"), ".npz");
  REQUIRE_ERROR(load(npy_file("{}", "", 9)), "version is 9");
  REQUIRE_ERROR(load(npy_file("{'descr': '<f4'}", "")), "lacks");
  REQUIRE_ERROR(load(with("'>f4'", "(1,)")), "element type is \">f4\"");
  REQUIRE_ERROR(load(with("[('a', '<f4')]", "(1,)")), "records");
  REQUIRE_ERROR(load(with("'<f4'", "(-1, -1)")), "negative");
  REQUIRE_ERROR(load(with("'<f4'", "(4294967296, 4294967296)")), "cannot fit");
  REQUIRE_ERROR(load(with("'<f4'", "(1.5,)")), "malformed");
  REQUIRE_ERROR(sm::load_npy(mesh, folder.path() / "absent.npy", {}), "No such file");
  REQUIRE_ERROR(sm::load_npy(mesh, folder.path(), {}), "not a regular file");
}

TEST_CASE("a damaged header gives an error, or a header that fits the file") {
  if (sm::Group(MPI_COMM_WORLD).size() > 1) return;
  const testing::ScratchFolder folder;
  testing::Dice dice(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string contents = testing::damaged(matrix_file, 72, dice);
    testing::write_file(folder.path() / "f", contents);
    const std::string error = testing::error_of([&] {
      const sm::NpyHeader header = sm::read_npy_header(folder.path() / "f");
      REQUIRE(header.data_offset + element_count(header.shape) * size_of(header.dtype) ==
              std::ssize(contents));
    });
    REQUIRE((error == "no error" || error.starts_with("cannot read")));
  }
}

TEST_CASE("a write that fails on one rank fails on all, and keeps the old file") {
  const testing::SharedFolder folder;
  const sm::Mesh mesh = testing::meshes_2d().back();
  const auto path = folder.write("c.npy", matrix_file);
  const std::string error = testing::error_of([&] {
    const testing::FullDisk full(mesh.rank() == mesh.size() - 1);
    sm::save_npy(sm::zeros(mesh, {60, 60}, {"x", "y"}), path);
  });
  REQUIRE(error == "cannot write " + path.string() + ": File too large");
  sm::barrier(mesh.group());
  REQUIRE(testing::contents_of(path) == matrix_file);
  REQUIRE(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}
