#include "shardmesh/kernels/attention.hpp"

#include "kernels/arrays.hpp"
#include "kernels/each_target.hpp"
#include "shardmesh/core/buffer.hpp"

using namespace shardmesh;
using namespace shardmesh::kernels;
using namespace testing;

namespace {

struct Reference {
  std::vector<double> output, query_gradient, key_gradient, value_gradient;
};

Reference plain_attention(const Attention& a, const std::vector<double>& incoming) {
  const auto q = values_of(a.queries), k = values_of(a.keys), v = values_of(a.values);
  const auto mask = values_of(a.key_mask);
  const Index heads = a.queries.shape[1], queries = a.queries.shape[2], keys = a.keys.shape[2];
  const Index depth = a.queries.shape[3], width = a.values.shape[3];
  const double scale = a.scale.value_or(1 / std::sqrt(depth));
  Reference r{std::vector<double>(incoming.size()), std::vector<double>(q.size()),
              std::vector<double>(k.size()), std::vector<double>(v.size())};
  for (Index row = 0; row < a.queries.size() / depth; ++row) {
    const Index head = row / queries, first = head * keys;
    std::vector<double> weights(keys), slopes(keys);
    double sum = 0, mean_slope = 0;
    for (Index key = 0; key < keys; ++key) {
      if (a.causal && key > row % queries + a.query_offset) continue;
      if (!mask.empty() && mask[head / heads * keys + key] == 0) continue;
      const double score = std::inner_product(&q[row * depth], &q[row * depth] + depth,
                                              &k[(first + key) * depth], 0.0);
      sum += weights[key] = std::exp(scale * score);
    }
    for (Index key = 0; key < keys && sum > 0; ++key) {
      weights[key] /= sum;
      for (Index i = 0; i < width; ++i) {
        r.output[row * width + i] += weights[key] * v[(first + key) * width + i];
        r.value_gradient[(first + key) * width + i] += weights[key] * incoming[row * width + i];
        slopes[key] += incoming[row * width + i] * v[(first + key) * width + i];
      }
      mean_slope += weights[key] * slopes[key];
    }
    for (Index key = 0; key < keys; ++key) {
      const double gradient = scale * weights[key] * (slopes[key] - mean_slope);
      for (Index i = 0; i < depth; ++i) {
        r.query_gradient[row * depth + i] += gradient * k[(first + key) * depth + i];
        r.key_gradient[(first + key) * depth + i] += gradient * q[row * depth + i];
      }
    }
  }
  return r;
}

void check_random_case(Dice& dice, Index queries, Index keys, Index depth, Index width) {
  const DType dtype = floating_type(dice);
  const Index batch = queries > 100 ? 1 : 2, heads = 2;
  FilledArray q(dice, dtype, {batch, heads, queries, depth}, -1, 1);
  FilledArray k(dice, dtype, {batch, heads, keys, depth}, -1, 1);
  FilledArray v(dice, dtype, {batch, heads, keys, width});
  FilledArray incoming(dice, dtype, {batch, heads, queries, width});
  RandomArray mask(dice, DType::u8, {batch, keys});
  assign(mask.view, dice.integers(batch * keys, 0, 1));
  Attention attention{q.view, k.view, v.view};
  attention.causal = dice.flip();
  attention.query_offset = dice.one_of<Index>({0, keys - queries, dice.between(-70, 70)});
  if (dice.flip()) attention.key_mask = mask.view;
  if (dice.flip()) attention.scale = -0.25;
  CAPTURE(to_string(dtype), queries, keys, depth, width, attention.causal, attention.query_offset,
          attention.key_mask.size());

  RandomArray output(dice, dtype, incoming.view.shape);
  RandomArray log_sums(dice, accumulator_of(dtype), {batch, heads, queries});
  RandomArray dq(dice, dtype, q.view.shape), dk(dice, dtype, k.view.shape),
      dv(dice, dtype, v.view.shape);
  check_same_on_any_threads(dk.view, [&] {
    attend(attention, output.view, log_sums.view);
    attend_backward(attention, output.view, log_sums.view, incoming.view,
                    {dq.view, dk.view, dv.view});
  });
  const Reference expected = plain_attention(attention, incoming.values);
  check_close(output.view, expected.output, dtype);
  check_close(dq.view, expected.query_gradient, dtype);
  check_close(dk.view, expected.key_gradient, dtype);
  check_close(dv.view, expected.value_gradient, dtype);
  for (RandomArray* written : {&output, &log_sums, &dq, &dk, &dv}) CHECK(written->padding_intact());
}

}  // namespace

TEST_CASE("attention and its gradients match the plain formula", "[attention]") {
  Dice dice(1);
  for_each_vector_target([&] {
    for (int round = 0; round < 25; ++round) {
      const Index queries = dice.one_of({0, 1, 3, 4, 17, 70}),
                  keys = dice.one_of({0, 1, 9, 33, 80});
      const Index depth = dice.one_of({1, 8, 64, 70}), width = dice.one_of({0, 5, 32, 130});
      check_random_case(dice, queries, keys, depth, width);
    }
  });
}

TEST_CASE("attention carries its sums across blocks of queries and keys", "[attention]") {
  Dice dice(2);
  for (int round = 0; round < 12; ++round) {
    const Index queries = dice.one_of({2, 256, 514, 560}), keys = dice.one_of({257, 600});
    check_random_case(dice, queries, keys, 8, 6);
  }
}

TEST_CASE("attention's memory grows with the length, not with its square", "[attention]") {
  constexpr Index length = 4096;
  std::vector<float> values(length * 8, 0.5F), results(4 * values.size());
  const auto view = [](float* data) {
    return View(reinterpret_cast<std::byte*>(data), DType::f32, {1, 1, length, 8}, {0, 0, 8, 1});
  };
  const auto result = [&](Index index) { return view(&results[index * values.size()]); };
  std::vector<float> sums(length);
  const View log_sums(reinterpret_cast<std::byte*>(sums.data()), DType::f32, {1, 1, length},
                      {0, 0, 1});
  const Attention attention{view(values.data()), view(values.data()), view(values.data())};
  reset_pool_peak();
  attend(attention, result(0), log_sums);
  attend_backward(attention, result(0), log_sums, result(0), {result(1), result(2), result(3)});
  CHECK(pool_usage().peak < length * length * 4 / 8);
  CHECK(std::abs(results[0] - 0.5) < 1e-5);
}

TEST_CASE("attention names the operand that does not fit", "[attention]") {
  Dice dice(3);
  const RandomArray q(dice, DType::f32, {1, 2, 3, 4}), k(dice, DType::f32, {1, 2, 5, 6});
  CHECK_THROWS_WITH(attend({q.view, k.view, k.view}, q.view),
                    "attention: the shape of the keys is [1, 2, 5, 6], not [1, 2, 5, 4]");
}
