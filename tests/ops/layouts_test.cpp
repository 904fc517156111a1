// The checks that each row of the table goes through, and random programs.

#include <cmath>
#include <numeric>

#include "shardmesh/core/random.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/worlds.hpp"
#include "table.hpp"

namespace {

using namespace testing;
using sm::DType;

std::vector<Row> table() {
  std::vector<Row> rows = tensor_rows();
  for (Row& row : layer_rows()) rows.push_back(std::move(row));
  return rows;
}

sm::Mesh one_rank() { return {MPI_COMM_SELF, {{"x", 1}, {"y", 1}}}; }

/// Which of the runs on this many ranks this is: shared memory, messages, or from 3 ranks both.
int transport() {
  if (std::getenv("SHARDMESH_TRANSPORT") != nullptr) return 1;
  return std::getenv("SHARDMESH_NODE_SIZE") != nullptr ? 2 : 0;
}

/// Differs between the runs, so that together they cover more.
std::uint64_t run_seed() { return 3 * world().size() + transport(); }

Array random_array(const Operand& operand, sm::RandomKey key) {
  Array array{operand.shape, std::vector<double>(element_count(operand.shape))};
  for (Index at = 0; double& value : array.values) {
    value = operand.low + (operand.high - operand.low) * key.uniform(at++);
    if (operand.integers) value = std::floor(value);
  }
  return array;
}

Arrays operands_of(const Row& row) {
  Arrays arrays;
  for (const Operand& operand : row.operands) {
    arrays.push_back(random_array(operand, sm::RandomKey(7).fork(arrays.size())));
  }
  return arrays;
}

/// What the result is weighted with, to make a number to differentiate.
std::vector<double> weights_for(const Row& row) {
  return random_array({row.shape}, sm::RandomKey(8)).values;
}

struct Outcome {
  sm::Tensor result;
  std::vector<std::optional<sm::Tensor>> gradients;
};

/// `layouts` has one more entry than there are operands, for the result's gradient.
Outcome run(const Row& row, const Arrays& arrays, const sm::Mesh& mesh,
            const std::vector<sm::Layout>& layouts, DType dtype = DType::f64) {
  Tensors operands, parameters;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    const bool integers = row.operands[at].integers;
    operands.push_back(spread(mesh, arrays[at].shape, layouts[at], arrays[at].values,
                              integers ? DType::i32 : dtype));
    if (integers) continue;
    parameters.push_back(sm::parameter(sm::reshard(operands[at], sm::Layout(layouts[at].dims))));
    operands[at] = operands[at].with_history(parameters.back().history());
  }
  Outcome outcome{row.operation(operands)};
  REQUIRE(outcome.result.shape() == row.shape);
  if (parameters.empty()) return outcome;
  sm::backward(outcome.result, {spread(mesh, row.shape, layouts.back(), weights_for(row), dtype)});
  for (const sm::Tensor& parameter : parameters)
    outcome.gradients.push_back(sm::gradient(parameter));
  return outcome;
}

Outcome run_alone(const Row& row, const Arrays& arrays, DType dtype = DType::f64) {
  return run(row, arrays, one_rank(), std::vector<sm::Layout>(arrays.size() + 1), dtype);
}

/// The tolerance is relative to the largest value, if that is above 1.
void require_close(const sm::Tensor& actual, const sm::Tensor& alone, double tolerance) {
  const std::vector<double> expected = values_of(alone.tile());
  double scale = 1;
  for (const double value : expected) scale = std::max(scale, std::abs(value));
  CAPTURE(to_string(actual));
  REQUIRE(tile_error(sm::reshard(actual, sm::Layout(actual.layout().dims)), expected) <=
          tolerance * scale);
}

void require_close(const Outcome& actual, const Outcome& alone, double tolerance) {
  require_close(actual.result, alone.result, tolerance);
  for (std::size_t operand = 0; operand < alone.gradients.size(); ++operand) {
    CAPTURE(operand);
    REQUIRE(actual.gradients[operand].has_value() == alone.gradients[operand].has_value());
    if (alone.gradients[operand])
      require_close(*actual.gradients[operand], *alone.gradients[operand], tolerance);
  }
}

/// Each of x and y splits a dimension, in either order, or holds copies, or the terms of a sum.
std::vector<sm::Layout> every_layout(int dims) {
  std::vector<sm::Layout> layouts;
  for (int choice = 0; choice < (dims + 2) * (dims + 2); ++choice) {
    sm::Layout layout{std::vector<sm::Split>(dims), {}};
    const int places[] = {choice / (dims + 2), choice % (dims + 2)};
    for (const int axis : {0, 1}) {
      if (places[axis] > dims) continue;
      (places[axis] == dims ? layout.pending : layout.dims[places[axis]].axes)
          .emplace_back(axis == 0 ? "x" : "y");
    }
    layouts.push_back(layout);
    if (places[0] != places[1] || places[0] >= dims) continue;
    layout.dims[places[0]] = {"y", "x"};
    layouts.push_back(layout);
  }
  return layouts;
}

std::string described(const sm::Mesh& mesh, const std::vector<sm::Layout>& layouts) {
  std::string text = to_string(mesh.shape());
  for (const sm::Layout& layout : layouts) text += "; " + to_string(layout);
  return text;
}

std::vector<sm::Layout> random_layouts(Dice& dice, const sm::Mesh& mesh, const Row& row) {
  std::vector<sm::Layout> layouts;
  layouts.reserve(row.operands.size());
  for (const Operand& operand : row.operands) {
    layouts.push_back(random_layout_with_sums(dice, mesh.shape(), operand.shape));
  }
  layouts.push_back(random_layout_with_sums(dice, mesh.shape(), row.shape));
  return layouts;
}

/// All ranks along three axes, in random sizes.
sm::Mesh three_axes(Dice& dice) {
  std::vector<int> sizes{1, world().size() % 2 == 0 ? 2 : 1, 0};
  sizes[2] = world().size() / sizes[1];
  dice.shuffle(sizes);
  return {world(), {{"data", sizes[0]}, {"x", sizes[1]}, {"y", sizes[2]}}};
}

/// Operations on 6 x 6 matrices, each on earlier results, with annotations strewn among them.
sm::Tensor random_program(std::uint64_t seed, Tensors values) {
  Dice dice(seed), layouts(seed);
  const auto step = [&](const sm::Tensor& a, const sm::Tensor& b) {
    const int dim = static_cast<int>(dice.between(0, 1));
    switch (dice.between(0, 11)) {
      case 0: return a + b;
      case 1: return sm::tanh(a * b);
      case 2: return sm::linear(a, b, sm::mean(b, {dim}), {.transposed = dice.flip()}) / 3;
      case 3: return sm::einsum("ki,kj->ij", a, b) / 3;
      case 4: return sm::transpose(a);
      case 5: return a - sm::sum(b, {dim}, true) / 2;
      case 6: return sm::layer_norm(a, sm::sum(b, {dim}), {}, 0.1);
      case 7: return sm::softmax(a, dim);
      case 8: return sm::slice(sm::concatenate({a, b}, dim), dim, {2, 8});
      case 9: return sm::reshape(sm::cumsum(sm::reshape(a, {4, 9}), dim), {6, 6}) / 2;
      case 10: return sm::recompute([b](const sm::Tensor& x) { return sm::gelu(x) + b; }, a);
      default: return sm::dropout(a, 0.2, sm::RandomKey(seed));
    }
  };
  for (int count = 0; count < 10; ++count) {
    const sm::Tensor a = values[dice.between(std::ssize(values) - 2, std::ssize(values) - 1)];
    const sm::Tensor b = values[dice.between(0, std::ssize(values) - 1)];
    const sm::Tensor next = step(a, b);
    const sm::Layout layout = random_layout_with_sums(layouts, next.mesh().shape(), {6, 6});
    values.push_back(dice.between(0, 3) == 0 ? sm::reshard(next, layout) : next);
  }
  return values.back() + values[values.size() - 2];
}

}  // namespace

TEST_CASE("on one rank, operations follow their definitions and finite differences") {
  if (world().size() > 1) return;
  for (const Row& row : table()) {
    CAPTURE(row.name);
    Arrays arrays = operands_of(row);
    const Outcome outcome = run_alone(row, arrays);
    const std::vector<double> values = values_of(outcome.result.tile()), weights = weights_for(row);
    for (Index at = 0; row.element && at < std::ssize(values); ++at) {
      sm::Dims index = row.shape;
      for (Index dim = index.size() - 1, rest = at; dim >= 0; rest /= row.shape[dim--]) {
        index[dim] = rest % row.shape[dim];
      }
      CAPTURE(at);
      REQUIRE(std::abs(values[at] - row.element(arrays, index)) < 1e-11);
    }
    for (std::size_t operand = 0, found = 0; operand < arrays.size(); ++operand) {
      if (row.operands[operand].integers) continue;
      std::vector<double> slopes;
      for (double& value : arrays[operand].values) {
        constexpr double step = 1e-6;
        const auto loss_at = [&](double changed) {
          const double original = std::exchange(value, changed);
          const std::vector<double> result = values_of(run_alone(row, arrays).result.tile());
          value = original;
          return std::inner_product(result.begin(), result.end(), weights.begin(), 0.0);
        };
        slopes.push_back((loss_at(value + step) - loss_at(value - step)) / (2 * step));
      }
      CAPTURE(operand);
      REQUIRE(tile_error(outcome.gradients[found++].value(), slopes) < 1e-6);
    }
  }
}

TEST_CASE("every layout of every operand gives what one rank gives") {
  std::vector<sm::Mesh> meshes = meshes_2d();
  if (meshes.size() > 2) meshes = {meshes.begin() + 1, meshes.end() - 1};
  // The runs on one rank count shuffle alike, and share out the layouts.
  const int runs = std::min(world().size(), 3);
  Dice order(world().size()), dice(run_seed());
  for (const Row& row : table()) {
    const Arrays arrays = operands_of(row);
    const Outcome alone = run_alone(row, arrays);
    std::vector<std::vector<sm::Layout>> choices;
    std::size_t most = 0;
    for (const Array& array : arrays) {
      order.shuffle(choices.emplace_back(every_layout(array.shape.size())));
      most = std::max(most, choices.back().size());
    }
    for (std::size_t turn = transport(); turn < most; turn += runs) {
      const sm::Mesh& mesh = meshes[dice.between(0, std::ssize(meshes) - 1)];
      std::vector<sm::Layout> layouts = random_layouts(dice, mesh, row);
      for (std::size_t at = 0; at < arrays.size(); ++at)
        layouts[at] = choices[at][turn % choices[at].size()];
      CAPTURE(row.name, described(mesh, layouts));
      require_close(run(row, arrays, mesh, layouts), alone, 1e-10);
    }
  }
}

TEST_CASE("so do three axes, granules, own boundaries and the narrow types") {
  Dice dice(run_seed());
  for (const Row& row : table()) {
    Arrays arrays = operands_of(row);
    for (const DType dtype : {DType::f64, DType::f32, DType::bf16}) {
      const sm::Mesh mesh = three_axes(dice);
      std::vector<sm::Layout> layouts = random_layouts(dice, mesh, row);
      if (dtype == DType::bf16) {
        // Rounding must not reorder values or move them past a kink, so both sides get the same.
        for (sm::Layout& layout : layouts) layout.pending.clear();
        for (Array& array : arrays) {
          for (double& value : array.values) value = sm::BFloat16(static_cast<float>(value));
        }
      }
      CAPTURE(row.name, to_string(dtype), described(mesh, layouts));
      const double tolerance = dtype == DType::f64 ? 1e-10 : dtype == DType::f32 ? 1e-4 : 0.06;
      require_close(run(row, arrays, mesh, layouts, dtype), run_alone(row, arrays), tolerance);
    }
  }
}

TEST_CASE("random programs with random layouts give what one rank gives") {
  for (std::uint64_t seed = 100 * run_seed(); seed < 100 * run_seed() + 25; ++seed) {
    const Row row{"program",
                  {{{6, 6}}, {{6, 6}}},
                  [seed](const Tensors& t) { return random_program(seed, t); },
                  {6, 6}};
    Dice dice(seed);
    const sm::Mesh mesh = three_axes(dice);
    const std::vector<sm::Layout> layouts = random_layouts(dice, mesh, row);
    CAPTURE(seed, described(mesh, layouts));
    require_close(run(row, operands_of(row), mesh, layouts), run_alone(row, operands_of(row)),
                  1e-9);
  }
}
