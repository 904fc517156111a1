#include "shardmesh/gemm/planner.hpp"

#include <numeric>

#include "gemm/schedule.hpp"
#include "support/catch.hpp"
#include "support/random_array.hpp"

using sm::Algorithm;
using sm::Dataflow;
using sm::DType;
using sm::Index;
namespace detail = sm::gemm_detail;

namespace {

sm::GemmProblem problem(int rows, int cols, Index m, Index n, Index k, DType dtype = DType::f32,
                        const sm::GemmOptions& options = {}) {
  const auto matrix = [&](Index height, Index width, bool transposed) {
    if (transposed) std::swap(height, width);
    return sm::MatrixSpec{{{{"x", rows}, {"y", cols}}, {height, width}, {"x", "y"}}, dtype};
  };
  return {matrix(m, k, options.transpose_a), matrix(k, n, options.transpose_b),
          matrix(m, n, false)};
}

sm::Cluster one_rank_a_node(int ranks) {
  sm::Cluster cluster{.nodes = std::vector<int>(ranks)};
  std::iota(cluster.nodes.begin(), cluster.nodes.end(), 0);
  return cluster;
}

}  // namespace

TEST_CASE("stripes hold exactly the indices of the paper's blocked slicing") {
  testing::Dice dice(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Index begin = dice.between(0, 40), period = dice.between(1, 5);
    const detail::Stripes stripes{{begin, begin + dice.between(0, 60)},
                                  dice.between(1, 9),
                                  period,
                                  dice.between(0, period - 1)};
    std::vector<Index> expected, listed;
    for (Index x = begin; x < stripes.range.end; ++x) {
      if (x / stripes.block % period == stripes.phase) expected.push_back(x);
    }
    for (const detail::Runs& runs : stripes.runs()) {
      for (Index i = 0; i < runs.size(); ++i)
        listed.push_back(runs.begin + i / runs.length * runs.stride + i % runs.length);
    }
    REQUIRE(listed == expected);
    REQUIRE(stripes.size() == std::ssize(expected));
  }
}

TEST_CASE("each dataflow moves the paper's bytes, and never the stationary matrix") {
  // On 2 x 3, a tile goes to 2 peers along a row, and to 1 along a column.
  const Index m = 600, n = 1200, k = 2400, tile_a = m * k / 6 * 4, tile_b = k * n / 6 * 4,
              tile_c = m * n / 6 * 4;
  const auto sent = [&](sm::GemmOptions options) {
    options.slices = options.algorithm == Algorithm::meshslice ? 4 : 0;
    return choose_gemm(problem(2, 3, m, n, k, DType::f32, options), one_rank_a_node(6), options)
        .cost.bytes_sent;
  };
  for (const auto algorithm : {Algorithm::meshslice, Algorithm::collective, Algorithm::wang}) {
    REQUIRE(sent({algorithm, Dataflow::output_stationary}) == 2 * tile_a + tile_b);
    REQUIRE(sent({algorithm, Dataflow::left_stationary, false, true}) == tile_b + 2 * tile_c);
    REQUIRE(sent({algorithm, Dataflow::right_stationary, true, false}) == 2 * tile_a + tile_c);
  }
}

TEST_CASE("after the skew, Cannon talks to its neighbours only; SUMMA always does") {
  const detail::Geometry geometry(problem(4, 4, 64, 64, 64), {});
  for (const auto algorithm : {Algorithm::cannon, Algorithm::summa}) {
    const detail::Schedule schedule =
        make_schedule(detail::Pattern(geometry, {algorithm}), 2 * 4 + 2);
    const int way = algorithm == Algorithm::cannon ? -1 : 1;
    int far_sends = 0;
    for (const detail::Step& step : schedule.steps) {
      const auto* send = std::get_if<detail::Send>(&step);
      if (send != nullptr)
        far_sends += send->peer != 10 + way * (send->from.operand == detail::A ? 1 : 4);
    }
    REQUIRE(far_sends == (algorithm == Algorithm::cannon ? 2 : 0));
  }
}

TEST_CASE("auto keeps the largest matrix still, and overlaps on a network") {
  const auto dataflow = [](Index m, Index n, Index k) {
    return choose_gemm(problem(2, 2, m, n, k), one_rank_a_node(4)).strategy.dataflow;
  };
  REQUIRE(dataflow(8192, 8192, 256) == Dataflow::output_stationary);
  REQUIRE(dataflow(8192, 256, 8192) == Dataflow::left_stationary);
  REQUIRE(dataflow(256, 8192, 8192) == Dataflow::right_stationary);
  const auto seconds = [](Algorithm algorithm) {
    return choose_gemm(problem(2, 2, 8192, 8192, 8192), one_rank_a_node(4), {algorithm})
        .cost.seconds;
  };
  REQUIRE(seconds(Algorithm::automatic) < 0.7 * seconds(Algorithm::collective));
}

TEST_CASE("the default work space is at most half the tiles plus 32 MB") {
  for (int seed = 0; seed < 40; ++seed) {
    testing::Dice dice(seed);
    const auto size = [&] { return dice.one_of<Index>({3, 500, 8192, 40'001}); };
    const int rows = dice.one_of({1, 2, 3}), cols = dice.one_of({1, 2, 8});
    sm::GemmOptions options{
        dice.one_of({Algorithm::automatic, Algorithm::meshslice, Algorithm::summa})};
    if (dice.flip()) options.dataflow = static_cast<Dataflow>(dice.between(0, 2));
    const Index m = size(), n = size(), k = size();
    const sm::GemmProblem matrices =
        problem(rows, cols, m, n, k, dice.one_of({DType::f64, DType::f32, DType::bf16}));
    const sm::GemmChoice choice = choose_gemm(matrices, one_rank_a_node(rows * cols), options);
    Index tiles = 0;
    for (const auto& matrix : {matrices.a, matrices.b, matrices.c}) {
      tiles += matrix.distribution.largest_tile() * size_of(matrix.dtype);
    }
    CAPTURE(seed, m, n, k, to_string(choice));
    REQUIRE(choice.cost.workspace_bytes <= tiles / 2 + 32'000'000);
  }
}

TEST_CASE("a mesh of 4096 ranks is planned without MPI") {
  const Index size = 1 << 18, tile = size / 64 * (size / 64) * 4;
  const sm::GemmChoice choice =
      choose_gemm(problem(64, 64, size, size, size), one_rank_a_node(4096));
  REQUIRE(choice.cost.bytes_sent >= 2 * 63 * tile);
  REQUIRE(choice.cost.bytes_sent <= 2 * 64 * tile);
}
