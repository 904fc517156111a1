#include "kernels/arrays.hpp"
#include "kernels/each_target.hpp"
#include "shardmesh/kernels/cross_entropy.hpp"
#include "shardmesh/kernels/embedding.hpp"
#include "shardmesh/kernels/norm.hpp"
#include "shardmesh/kernels/softmax.hpp"

using namespace shardmesh;
using namespace shardmesh::kernels;
using namespace testing;

namespace {

/// Runs `check(dice, dtype, rows, cols)` on random sizes, for each instruction set.
template <class Check>
void for_random_matrices(const Check& check) {
  Dice dice(5);
  for_each_vector_target([&] {
    for (int round = 0; round < 24; ++round) {
      const DType dtype = floating_type(dice);
      const Index rows = dice.one_of({0, 1, 5, 130}), cols = dice.one_of({1, 3, 16, 45, 700});
      CAPTURE(to_string(dtype), rows, cols);
      check(dice, dtype, rows, cols);
    }
  });
}

std::vector<double> plain_log_softmax(std::vector<double> x, Index cols) {
  for (auto row = x.begin(); row != x.end(); row += cols) {
    const double sum = std::accumulate(
        row, row + cols, 0.0, [](double total, double value) { return total + std::exp(value); });
    std::for_each(row, row + cols, [&](double& value) { value -= std::log(sum); });
  }
  return x;
}

struct NormReference {
  std::vector<double> y, x_gradient, weight_gradient, bias_gradient;
};

NormReference plain_norm(const Norm& norm, const std::vector<double>& x,
                         const std::vector<double>& incoming) {
  const auto weight = values_of(norm.weight), bias = values_of(norm.bias);
  const std::size_t cols = weight.size();
  NormReference r{x, x, std::vector<double>(cols), std::vector<double>(cols)};
  for (std::size_t row = 0; row < x.size(); row += cols) {
    const auto mean_of = [&](auto term) {
      double sum = 0;
      for (std::size_t col = 0; col < cols; ++col) sum += term(col);
      return sum / static_cast<double>(cols);
    };
    const double mean = norm.centered ? mean_of([&](auto col) { return x[row + col]; }) : 0;
    const double spread = std::sqrt(
        mean_of([&](auto col) { return std::pow(x[row + col] - mean, 2); }) + norm.epsilon);
    const auto z = [&](auto col) { return (x[row + col] - mean) / spread; };
    const auto g = [&](auto col) { return incoming[row + col] * weight[col]; };
    const double shift = norm.centered ? mean_of(g) : 0;
    const double slope = mean_of([&](auto col) { return g(col) * z(col); });
    for (std::size_t col = 0; col < cols; ++col) {
      r.y[row + col] = z(col) * weight[col] + bias[col];
      r.x_gradient[row + col] = (g(col) - shift - z(col) * slope) / spread;
      r.weight_gradient[col] += incoming[row + col] * z(col);
      r.bias_gradient[col] += incoming[row + col];
    }
  }
  return r;
}

}  // namespace

TEST_CASE("softmax, its logarithm and their gradients match the plain formulas") {
  for_random_matrices([](Dice& dice, DType dtype, Index rows, Index cols) {
    FilledArray x(dice, dtype, {rows, cols}, 95, 100), incoming(dice, dtype, {rows, cols});
    RandomArray y(dice, dtype, {rows, cols}), outgoing(dice, dtype, {rows, cols});
    const auto logs = plain_log_softmax(x.values, cols);
    std::vector<double> weights = logs, gradient = logs, log_gradient = logs;
    for (double& weight : weights) weight = std::exp(weight);
    for (Index i = 0; i < rows * cols; i += cols) {
      const double* g = &incoming.values[i];
      const double dot = std::inner_product(g, g + cols, &weights[i], 0.0);
      const double sum = std::accumulate(g, g + cols, 0.0);
      for (Index col = 0; col < cols; ++col) {
        gradient[i + col] = weights[i + col] * (g[col] - dot);
        log_gradient[i + col] = g[col] - weights[i + col] * sum;
      }
    }
    softmax(x.view.matrix(), y.view.matrix());
    softmax_backward(y.view.matrix(), incoming.view.matrix(), outgoing.view.matrix());
    check_close(y.view, weights, dtype);
    check_close(outgoing.view, gradient, dtype);
    log_softmax(x.view.matrix(), x.view.matrix());
    log_softmax_backward(x.view.matrix(), incoming.view.matrix(), outgoing.view.matrix());
    check_close(x.view, logs, dtype);
    check_close(outgoing.view, log_gradient, dtype);
    CHECK((y.padding_intact() && outgoing.padding_intact()));
  });
}

TEST_CASE("softmax gives minus infinity no weight, and keeps NaN") {
  for_each_vector_target([] {
    std::vector<float> x{-INFINITY, 3, 3, 0, NAN, 1};
    softmax(row_major(x.data(), 2, 3), row_major(x.data(), 2, 3));
    CHECK(std::vector(x.begin(), x.begin() + 3) == std::vector<float>{0, 0.5, 0.5});
    CHECK(std::all_of(x.begin() + 3, x.end(), [](float value) { return std::isnan(value); }));
  });
}

TEST_CASE("norms match the plain formulas, whole and with rows split in two") {
  for_random_matrices([](Dice& dice, DType dtype, Index rows, Index cols) {
    FilledArray x(dice, dtype, {rows, cols}, 3, 9), incoming(dice, dtype, {rows, cols});
    FilledArray weight(dice, floating_type(dice), {cols}), bias(dice, floating_type(dice), {cols});
    FilledArray outgoing(dice, dtype, {rows, cols});
    RandomArray y(dice, dtype, {rows, cols}), dw(dice, dtype, {cols}), db(dice, dtype, {cols});
    const Norm norm{dice.flip(), 1e-2, weight.view, bias.view};
    NormReference expected = plain_norm(norm, x.values, incoming.values);
    const auto check_all = [&] {
      check_close(y.view, expected.y, dtype);
      check_close(outgoing.view, expected.x_gradient, dtype);
      check_close(dw.view, expected.weight_gradient, dtype);
      check_close(db.view, expected.bias_gradient, dtype);
    };
    const Matrix inputs = x.view.matrix(), gradients = incoming.view.matrix();
    std::vector<double> moments(2 * rows), sums(2 * rows), share(2 * rows);
    check_same_on_any_threads(dw.view, [&] {
      normalize(norm, inputs, moments, y.view.matrix());
      normalize_backward(norm, inputs, moments, gradients,
                         {outgoing.view.matrix(), dw.view, db.view});
    });
    check_all();

    const Index cut = dice.between(0, cols);
    const auto on_each_part = [&](std::vector<double>* total, auto step) {
      if (total != nullptr) total->assign(2 * rows, 0);
      for (const Range part : {Range{0, cut}, Range{cut, cols}}) {
        step(part,
             Norm{norm.centered, norm.epsilon, weight.view.part(part), bias.view.part(part), cols});
        for (Index i = 0; total != nullptr && i < 2 * rows; ++i) (*total)[i] += share[i];
      }
    };
    on_each_part(&moments,
                 [&](Range part, const Norm&) { row_moments(inputs.col_block(part), share); });
    on_each_part(&sums, [&](Range part, const Norm& piece) {
      normalize(piece, inputs.col_block(part), moments, y.view.matrix().col_block(part));
      norm_gradient_sums(piece, inputs.col_block(part), moments, gradients.col_block(part), share);
    });
    on_each_part(nullptr, [&](Range part, const Norm& piece) {
      normalize_backward(piece, inputs.col_block(part), moments, gradients.col_block(part),
                         {outgoing.view.matrix().col_block(part), dw.view.part(part),
                          db.view.part(part), /*add_to_x=*/true},
                         sums);
    });
    for (double& value : expected.x_gradient) value *= 2;
    check_all();
  });
}

TEST_CASE("layer norm is accurate where the mean dwarfs the spread") {
  std::vector<float> x(100, 10'000);
  for (std::size_t i = 0; i < x.size(); i += 2) x[i] += 0.5F;
  std::vector<double> moments(2);
  normalize({.epsilon = 0}, row_major(x.data(), 1, 100), moments, row_major(x.data(), 1, 100));
  CHECK(std::abs(x[0] - 1) < 1e-5);
}

TEST_CASE("cross-entropy over a split vocabulary matches the plain formula") {
  for_random_matrices([](Dice& dice, DType dtype, Index rows, Index cols) {
    FilledArray logits(dice, dtype, {rows, cols}, -8, 8), incoming(dice, dtype, {rows});
    RandomArray targets(dice, dice.one_of({DType::i32, DType::i64}), {rows});
    const auto classes = dice.integers(rows, -1, static_cast<int>(cols) - 1);
    assign(targets.view, classes);
    CrossEntropy loss{targets.view, cols, 0, -1, dice.one_of({0.0, 0.1})};

    const auto logs = plain_log_softmax(logits.values, cols);
    std::vector<double> expected(rows), gradient(rows * cols);
    for (Index i = 0; i < rows * cols; ++i) {
      if (classes[i / cols] < 0) continue;
      const bool is_target = classes[i / cols] == static_cast<double>(i % cols);
      const double wanted = loss.smoothing / double(cols) + (is_target ? 1 - loss.smoothing : 0);
      expected[i / cols] -= wanted * logs[i];
      gradient[i] = 0.5 * incoming.values[i / cols] * (std::exp(logs[i]) - wanted);
    }

    const Index cut = dice.between(0, cols);
    const Range parts[] = {{0, cut}, {cut, cols}};
    std::vector<double> partials(4 * rows), log_sums(rows), losses(rows);
    for (Index holder = 0; holder < 2; ++holder) {
      loss.first_class = parts[holder].begin;
      CHECK(!cross_entropy_partials(loss, logits.view.matrix().col_block(parts[holder]),
                                    std::span(partials).subspan(holder * 2 * rows, 2 * rows)));
    }
    CHECK(cross_entropy_losses(loss, partials, log_sums, std::span(losses)) ==
          rows - std::count(classes.begin(), classes.end(), -1));
    check_close(std::span(losses), expected, accumulator_of(dtype));
    for (const Range part : parts) {
      loss.first_class = part.begin;
      const Matrix held = logits.view.matrix().col_block(part);
      cross_entropy_backward(loss, held, log_sums, incoming.view, 0.5, held);
    }
    check_close(logits.view, gradient, dtype);
    CHECK(logits.padding_intact());
  });
}

TEST_CASE("cross-entropy reports a target that is no class") {
  const std::vector<float> logits(6);
  const std::vector<Index> targets{1, Index{1} << 40};
  std::vector<double> partials(4);
  CHECK(cross_entropy_partials({std::span(targets), 3}, row_major(logits.data(), 2, 3), partials) ==
        targets[1]);
}

TEST_CASE("an embedding reads and updates only the rows that it holds") {
  for_random_matrices([](Dice& dice, DType dtype, Index rows, Index cols) {
    FilledArray held(dice, dtype, {4, cols}), incoming(dice, floating_type(dice), {rows, cols});
    RandomArray indices(dice, DType::i32, {rows}), output(dice, dtype, {rows, cols});
    const auto chosen = dice.integers(rows, -1, 9);
    assign(indices.view, chosen);
    const Lookup lookup{indices.view, 9, 3};
    std::vector<double> expected(rows * cols), updated = held.values;
    std::optional<Index> outside;
    for (Index row = 0; row < rows; ++row) {
      const auto index = static_cast<Index>(chosen[row]);
      if (!outside && (index < 0 || index == 9)) outside = index;
      for (Index col = 0; col < cols && index >= 3 && index < 7; ++col) {
        expected[row * cols + col] = held.values[(index - 3) * cols + col];
        updated[(index - 3) * cols + col] += incoming.values[row * cols + col];
      }
    }
    CHECK(embed(lookup, held.view.matrix(), output.view.matrix()) == outside);
    CHECK(max_difference(values_of(output.view), expected) == 0);
    embed_backward(lookup, incoming.view.matrix(), held.view.matrix());
    check_close(held.view, updated, dtype);
    CHECK((held.padding_intact() && output.padding_intact()));
  });
}
