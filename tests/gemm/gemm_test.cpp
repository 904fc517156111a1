#include "shardmesh/gemm/gemm.hpp"
#include "shardmesh/ops/einsum.hpp"

#include <cmath>

#include "gemm/executor.hpp"
#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/comm/counters.hpp"
#include "shardmesh/core/buffer.hpp"
#include "shardmesh/kernels/copy.hpp"
#include "shardmesh/tensor/create.hpp"
#include "support/catch.hpp"
#include "support/reference_gemm.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"
#include "tensor/faults.hpp"

using sm::Algorithm;
using sm::Dataflow;
using sm::DType;
using sm::Index;

namespace {

/// A product of whole numbers, which is exact up to one rounding of the result.
struct Case {
  Index m, n, k;
  sm::GemmOptions options;
  double alpha = 1, beta = 0;
  std::array<DType, 3> dtypes{DType::f32, DType::f32, DType::f32};
  bool any_layouts = false;
  /// Runs this in place of the planner's choice.
  std::optional<sm::GemmStrategy> forced;
};

/// A matrix in memory of the caller's own: padded, in either order, and NaN until it is assigned.
struct Operand {
  Operand(const sm::Mesh& mesh, const sm::Shape& shape, const sm::Layout& layout, DType dtype,
          testing::Dice& own)
      : memory(own, dtype, sm::local_box(mesh, shape, layout).shape),
        tensor(mesh, sm::Distribution(mesh.shape(), shape, layout), memory.view) {}

  void assign(std::span<const double> whole) {
    testing::assign(memory.view, testing::own_part(tensor, whole));
  }

  testing::RandomArray memory;
  sm::Tensor tensor;
};

std::vector<double> transposed(std::vector<double> values, Index rows, Index cols) {
  return testing::values_of(sm::row_major(values.data(), rows, cols).transposed());
}

void check(const sm::Mesh& mesh, const Case& test, int seed) {
  const auto& [m, n, k, options, alpha, beta, dtypes, any_layouts, forced] = test;
  testing::Dice shared(seed), own(1000 * seed + mesh.rank());
  const auto make = [&](const sm::Shape& shape, DType dtype) {
    const sm::Layout layout = test.any_layouts ? testing::random_layout(shared, mesh.shape(), shape)
                                               : sm::Layout{"x", "y"};
    return Operand(mesh, shape, layout, dtype, own);
  };
  Operand a = make(options.transpose_a ? sm::Shape{k, m} : sm::Shape{m, k}, dtypes[0]);
  Operand b = make(options.transpose_b ? sm::Shape{n, k} : sm::Shape{k, n}, dtypes[1]);
  Operand c = make({m, n}, dtypes[2]);
  CAPTURE(seed, to_string(mesh.shape()), to_string(a.tensor), to_string(b.tensor),
          to_string(c.tensor), options.transpose_a, options.transpose_b, alpha, beta);
  const sm::Distribution& tiles = c.tensor.distribution();
  if (options.algorithm == Algorithm::cannon && tiles.parts(0) != tiles.parts(1)) {
    REQUIRE_ERROR(sm::gemm(1, a.tensor, b.tensor, 0, c.tensor, test.options),
                  "Cannon needs a square mesh");
    return;
  }

  const auto left = shared.integers(m * k, -9, 9), right = shared.integers(k * n, -9, 9);
  const auto before = shared.integers(m * n, -9, 9);
  a.assign(options.transpose_a ? transposed(left, m, k) : left);
  b.assign(options.transpose_b ? transposed(right, k, n) : right);
  if (beta != 0) c.assign(before);
  const sm::GemmPlan plan(a.tensor, b.tensor, c.tensor, options);
  CAPTURE(to_string(plan));
  const sm::Counters start = sm::comm_counters();
  if (forced) {
    using namespace sm::gemm_detail;
    const auto spec = [](const sm::Tensor& t) {
      return sm::MatrixSpec{t.distribution(), t.dtype()};
    };
    const Geometry geometry({spec(a.tensor), spec(b.tensor), spec(c.tensor)}, options);
    execute(make_schedule(Pattern(geometry, *forced), mesh.rank()), geometry, mesh.group(),
            {a.memory.view.matrix(), b.memory.view.matrix(), c.memory.view.matrix()}, alpha, beta);
  } else {
    plan.run(alpha, a.tensor, b.tensor, beta, c.tensor);
  }
  const Index sent = (sm::comm_counters() - start).bytes_sent;

  std::vector<double> expected = testing::reference_product(left, right, m, n, k);
  for (Index i = 0; i < m * n; ++i)
    expected[i] = testing::rounded(alpha * expected[i] + beta * before[i], dtypes[2]);
  REQUIRE(testing::tile_error(c.tensor, expected) == 0);
  REQUIRE(c.memory.padding_intact());
  if (mesh.size() <= 9 && !forced) REQUIRE(sent <= plan.choice().cost.bytes_sent);
}

std::vector<sm::GemmOptions> every_schedule() {
  std::vector<sm::GemmOptions> all{{}, {Algorithm::cannon}};
  for (const auto dataflow :
       {Dataflow::output_stationary, Dataflow::left_stationary, Dataflow::right_stationary}) {
    all.push_back(
        {.algorithm = Algorithm::meshslice, .dataflow = dataflow, .slices = 3, .block = 2});
    all.push_back({.algorithm = Algorithm::summa, .dataflow = dataflow, .slices = 7});
    all.push_back({Algorithm::collective, dataflow});
    all.push_back({Algorithm::wang, dataflow});
  }
  return all;
}

/// Every mesh of a few ranks; of many, the squarest.
std::vector<sm::Mesh> meshes() {
  std::vector<sm::Mesh> all = testing::meshes_2d();
  if (all.front().size() > 6) return {all[all.size() / 2]};
  return all;
}

/// Leaves NaN in the buffers that the next work space will reuse.
void poison_pool() {
  std::vector<sm::Buffer> buffers;
  for (Index bytes = 64; bytes < 20'000; bytes += bytes / 20) buffers.emplace_back(bytes);
  for (const sm::Buffer& buffer : buffers)
    std::fill_n(buffer.data(), buffer.size(), std::byte{0xFF});
}

}  // namespace

TEST_CASE("every schedule, on every mesh, in every transposition") {
  for (const sm::Mesh& mesh : meshes()) {
    for (int seed = 0; sm::GemmOptions options : every_schedule()) {
      poison_pool();
      check(mesh, {5, 7, 3, options}, ++seed);
      check(mesh, {4, 5, seed % 2, options, 1, 2}, seed);
      for (int form = 0; form < 4; ++form) {
        options.transpose_a = form & 1;
        options.transpose_b = form & 2;
        check(mesh, {16, 1, 23, options, 1, 1}, ++seed);
        check(mesh, {37, 41, 53, options, -2, 3}, seed);
      }
    }
  }
}

TEST_CASE("random sizes, types, layouts and options") {
  std::vector<sm::Mesh> all = meshes();
  const int ranks = all.front().size();
  all.emplace_back(testing::cramped_world(), all[all.size() / 2].shape());
  if (ranks % 4 == 0)
    all.emplace_back(MPI_COMM_WORLD, sm::MeshShape{{"x", 2}, {"z", ranks / 4}, {"y", 2}});
  const std::vector<sm::GemmOptions> schedules = every_schedule();
  for (int seed = 0; seed < (ranks > 6 ? 100 : 400); ++seed) {
    testing::Dice dice(seed);
    const auto size = [&] { return dice.between(0, dice.one_of({4, 30, 30, 150})); };
    const auto dtype = [&] {
      return dice.one_of({DType::f32, DType::bf16, DType::bf16, DType::f64});
    };
    Case test{size(),
              size(),
              size(),
              schedules[dice.between(0, std::ssize(schedules) - 1)],
              dice.one_of({1.0, 1.0, -2.0, 0.0}),
              dice.one_of({0.0, 1.0, 3.0}),
              {dtype(), dtype(), dtype()},
              dice.flip()};
    test.options.transpose_a = dice.flip();
    test.options.transpose_b = dice.flip();
    if (test.options.slices > 0) test.options.slices = dice.between(0, 6);
    if (test.options.block > 0) test.options.block = dice.one_of({0, 0, 1, 8});
    if (dice.between(0, 3) == 0) test.options.precision = DType::bf16;
    check(all[dice.between(0, std::ssize(all) - 1)], test, seed);
  }
}

TEST_CASE("any strategy that the planner could choose") {
  const std::vector<sm::Mesh> all = meshes();
  for (int seed = 0; seed < (all.front().size() > 6 ? 100 : 500); ++seed) {
    testing::Dice dice(seed);
    const auto size = [&] { return dice.flip() ? 48 : dice.between(1, 40); };
    const DType dtype = dice.one_of({DType::f32, DType::bf16});
    const sm::GemmOptions options{Algorithm::collective, {}, dice.flip(), dice.flip()};
    const bool sliced = dice.between(0, 3) > 0;
    const sm::GemmStrategy strategy{sliced ? Algorithm::meshslice : Algorithm::summa,
                                    static_cast<Dataflow>(dice.between(0, 2)),
                                    dice.between(1, 4),
                                    dice.one_of({1, 3, 4, 6, 8, 12}),
                                    dice.one_of({1, 1, 2, 5}),
                                    sliced && dice.between(0, 3) > 0};
    CAPTURE(to_string(strategy));
    check(all[seed % all.size()],
          {size(),
           size(),
           size(),
           options,
           2,
           dice.one_of({0.0, 3.0}),
           {dtype, dtype, dtype},
           dice.between(0, 2) == 0,
           strategy},
          seed);
  }
}

TEST_CASE("a tight work space is met in slices and bands, or the need is reported") {
  const sm::Mesh mesh = testing::meshes_2d()[testing::meshes_2d().size() / 2];
  for (const auto dataflow :
       {Dataflow::output_stationary, Dataflow::left_stationary, Dataflow::right_stationary}) {
    for (const auto algorithm : {Algorithm::meshslice, Algorithm::summa}) {
      Case test{60,
                50,
                40,
                {.algorithm = algorithm, .dataflow = dataflow, .slices = 3, .workspace_bytes = 1},
                2,
                3,
                {DType::bf16, DType::bf16, DType::bf16}};
      const std::string refusal = testing::error_of([&] { check(mesh, test, 1); });
      REQUIRE(refusal.find("needs ") != std::string::npos);
      test.options.workspace_bytes = std::stoll(refusal.substr(refusal.find("needs ") + 6));
      check(mesh, test, 1);
    }
  }
}

TEST_CASE("a long inner dimension stays within a work space of 8 MB") {
  if (testing::world().size() != 4) return;
  const sm::Mesh mesh(MPI_COMM_WORLD, {{"x", 2}, {"y", 2}});
  const sm::Tensor a = sm::full(mesh, {64, 1'000'000}, {"x", "y"}, 1);
  const sm::Tensor b = sm::full(mesh, {1'000'000, 64}, {"x", "y"}, 2),
                   c = sm::empty(mesh, {64, 64}, {"x", "y"});
  const sm::GemmPlan plan(a, b, c, {.workspace_bytes = 8'000'000});
  sm::reset_pool_peak();
  const Index tiles = sm::pool_usage().live;
  plan.run(1, a, b, 0, c);
  CAPTURE(to_string(plan));
  REQUIRE(sm::pool_usage().peak - tiles <= plan.choice().cost.workspace_bytes);
  REQUIRE(plan.choice().cost.workspace_bytes <= 8'000'000);
  REQUIRE(testing::tile_error(c, std::vector<double>(64 * 64, 2e6)) == 0);
}

TEST_CASE("real numbers give the same bits on every run, and on every replica") {
  const sm::Mesh mesh = meshes().front();
  const sm::Tensor a = sm::randn(mesh, {70, 300}, {"x", "y"}, {.seed = 1});
  const sm::Tensor b = sm::randn(mesh, {300, 50}, {"y", "x"}, {.seed = 2});
  std::vector<double> first;
  for (int run = 0; run < 3; ++run) {
    const sm::Tensor c = sm::randn(mesh, {70, 50}, {}, {.seed = 3});
    sm::gemm(0.3, a, b, 0.7, c, {.dataflow = Dataflow::left_stationary});
    if (run == 0) sm::broadcast(mesh.group(), std::span(first = testing::values_of(c.tile())), 0);
    REQUIRE(testing::tile_error(c, first) == 0);
  }
}

TEST_CASE("matmul lays out its result, and C may be a factor") {
  const sm::Mesh mesh = meshes().back();
  const sm::Tensor a = sm::full(mesh, {9, 9}, {"x", "y"}, 2);
  REQUIRE(sm::matmul(a, a, {.transpose_b = true}).layout() == sm::Layout{"x", "y"});
  REQUIRE(sm::matmul(sm::zeros(mesh, {3, 9}, {"y", {}}), a).layout() == sm::Layout{"y", {}});
  sm::gemm(1, a, a, 1, a, {.slices = 3});
  REQUIRE(testing::tile_error(a, std::vector<double>(81, 38)) == 0);
}

TEST_CASE("bad arguments are named on every rank") {
  const sm::Mesh mesh = meshes().back();
  const sm::Tensor a = sm::zeros(mesh, {4, 3}, {"x", "y"}), c = sm::zeros(mesh, {4, 4}, {"x", "y"});
  REQUIRE_ERROR(sm::matmul(a, a), "the inner sizes 3 and 4 differ");
  REQUIRE_ERROR(sm::gemm(1, a, a, 0, c, {.transpose_a = true}),
                "the product is 3 x 3, but C is 4 x 4");
  REQUIRE_ERROR(sm::matmul(a, sm::zeros(mesh, {3}, {})), "not a matrix");
  REQUIRE_ERROR(sm::matmul(c, sm::zeros(mesh, {4, 4}, {}, DType::i32)), "floating-point");
  REQUIRE_ERROR(sm::matmul(c, c, {.algorithm = Algorithm::wang, .slices = 2}),
                "takes no slice count");
  REQUIRE_ERROR(sm::GemmPlan(c, c, c).run(1, c, a, 0, a), "this plan is for other matrices");
  const sm::Mesh line(MPI_COMM_WORLD, {{"z", mesh.size()}});
  REQUIRE_ERROR(sm::matmul(c, sm::zeros(line, {4, 4}, {})), "different meshes");
}

TEST_CASE("checked calls name the options in which ranks differ, and faults surface") {
  const sm::Group world(MPI_COMM_WORLD, {.check_calls = true});
  if (world.size() == 1) return;
  const sm::Mesh mesh(world, {{"x", world.size()}, {"y", 1}});
  const sm::Tensor a = sm::zeros(mesh, {9, 9}, {"x", "y"}), c = sm::zeros(mesh, {9, 9}, {"x", "y"});
  const bool odd = world.rank() == 1;
  REQUIRE_ERROR(sm::gemm(1, a, a, 0, c, {.transpose_b = odd}), "rank 1 calls gemm(nt");
  REQUIRE_ERROR(sm::gemm(odd ? 0 : 1, a, a, 0, c), "rank 1 calls gemm(nn, alpha 0");
  REQUIRE_ERROR(sm::gemm(1, a, a, 0, c, {odd ? Algorithm::summa : Algorithm::wang}), "summa");
  sm::defer_fault(mesh, odd ? std::optional<std::string>("index 9") : std::nullopt);
  REQUIRE_ERROR(sm::gemm(1, a, a, 0, c), "index 9");
}

TEST_CASE("the host's wildcard receive is left alone") {
  int value = 0, arrived = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  for (const sm::Mesh& mesh : meshes()) {
    check(mesh, {20, 20, 20, {Algorithm::cannon}}, 1);
    check(mesh, {20, 20, 20}, 1);
  }
  MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
  REQUIRE(arrived == 0);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}
