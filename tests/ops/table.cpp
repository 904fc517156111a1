#include "table.hpp"

#include <algorithm>
#include <cmath>

#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"

namespace testing {
namespace {

namespace sm = shardmesh;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double gelu(double x) {
  return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}

/// A row or a column of a matrix, in falling order, each value with its index.
std::vector<std::pair<double, Index>> ranked(const Array& matrix, int dim, Index line) {
  std::vector<std::pair<double, Index>> entries;
  for (Index at = 0; at < matrix.shape[dim]; ++at) {
    entries.emplace_back(dim == 0 ? matrix(at, line) : matrix(line, at), at);
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](auto a, auto b) { return a.first > b.first; });
  return entries;
}

sm::Tensor mix_parts(const Tensors& parts) { return parts[0] * parts[2] + 2 * parts[0]; }

}  // namespace

// clang-format off
std::vector<Row> tensor_rows() {
  const Operand matrix{{5, 4}}, positive{{5, 4}, 1, 3}, cube{{3, 5, 4}};
  return {
    {"add", {matrix, matrix}, OPERATION(t[0] + t[1]), {5, 4}, ELEMENT(a[0](i[0], i[1]) + a[1](i[0], i[1]))},
    {"subtract, broadcast", {{{3, 1, 4}}, {{5, 1}}}, OPERATION(t[0] - t[1]), {3, 5, 4},
     ELEMENT(a[0](i[0], 0, i[2]) - a[1](i[1], 0))},
    {"multiply, broadcast", {matrix, {{4}}}, OPERATION(t[0] * t[1]), {5, 4}, ELEMENT(a[0](i[0], i[1]) * a[1](i[1]))},
    {"multiply by itself", {matrix}, OPERATION(t[0] * t[0]), {5, 4}, ELEMENT(std::pow(a[0](i[0], i[1]), 2))},
    {"divide", {{{5, 1}}, positive}, OPERATION(t[0] / t[1]), {5, 4}, ELEMENT(a[0](i[0], 0) / a[1](i[0], i[1]))},
    {"numbers", {positive}, OPERATION((10 - t[0] * 3) / 4 + 1 / t[0]), {5, 4},
     ELEMENT((10 - a[0](i[0], i[1]) * 3) / 4 + 1 / a[0](i[0], i[1]))},
    {"maximum and minimum", {matrix, {{4}}}, OPERATION(sm::maximum(t[0], t[1]) - sm::minimum(t[0], 0.51)), {5, 4},
     ELEMENT(std::max(a[0](i[0], i[1]), a[1](i[1])) - std::min(a[0](i[0], i[1]), 0.51))},
    {"masks", {matrix, {{4}, 0, 3, true}}, OPERATION(t[0] * sm::equal(t[1], 1) + sm::less(t[1], 0.5)), {5, 4},
     ELEMENT(a[0](i[0], i[1]) * (a[1](i[1]) == 1) + (a[1](i[1]) == 0))},
    {"roots", {positive}, OPERATION(sm::sqrt(t[0]) - sm::rsqrt(t[0]) + sm::log(t[0])), {5, 4},
     ELEMENT(std::sqrt(a[0](i[0], i[1])) - 1 / std::sqrt(a[0](i[0], i[1])) + std::log(a[0](i[0], i[1])))},
    {"chain of functions", {matrix}, OPERATION(sm::sigmoid(sm::square(sm::exp(sm::tanh(-sm::abs(t[0])))))), {5, 4},
     ELEMENT(logistic(std::exp(2 * std::tanh(-std::abs(a[0](i[0], i[1]))))))},
    {"relu", {matrix}, OPERATION(sm::relu(t[0])), {5, 4}, ELEMENT(std::max(a[0](i[0], i[1]), 0.0))},
    {"gelu", {cube}, OPERATION(sm::gelu(t[0])), {3, 5, 4}, ELEMENT(gelu(a[0](i[0], i[1], i[2])))},
    {"silu of a scalar", {{{}}}, OPERATION(sm::silu(t[0])), {}, ELEMENT(a[0]() * logistic(a[0]()))},
    {"gated", {matrix, matrix}, OPERATION(sm::gated(sm::Activation::gelu, t[0], t[1])), {5, 4},
     ELEMENT(gelu(a[0](i[0], i[1])) * a[1](i[0], i[1]))},

    {"sum", {cube}, OPERATION(sm::sum(t[0], {0, -1})), {5}, ELEMENT(SUM(p, 3, SUM(q, 4, a[0](p, i[0], q))))},
    {"sum of nothing", {{{3, 0}}}, OPERATION(sm::sum(t[0], {1})), {3}, ELEMENT(a[0].values.size())},
    {"mean", {{{3, 4}}}, OPERATION(sm::mean(t[0])), {}, ELEMENT(SUM(p, 12, a[0].values[p]) / 12)},
    {"mean, kept", {{{1, 4}}}, OPERATION(sm::mean(t[0], {0}, true)), {1, 4}, ELEMENT(a[0](0, i[1]))},
    {"max", {matrix}, OPERATION(sm::max(t[0], {0})), {4}, ELEMENT(ranked(a[0], 0, i[0]).front().first)},
    {"min, kept", {matrix}, OPERATION(sm::min(t[0], {1}, true)), {5, 1}, ELEMENT(ranked(a[0], 1, i[0]).back().first)},
    {"cumsum", {cube}, OPERATION(sm::cumsum(t[0], 1)), {3, 5, 4}, ELEMENT(SUM(p, i[1] + 1, a[0](i[0], p, i[2])))},
    {"cumsum of rows", {{{9, 4}}}, OPERATION(sm::cumsum(t[0], -1)), {9, 4}, ELEMENT(SUM(p, i[1] + 1, a[0](i[0], p)))},
    {"top_k", {{{3, 40}}}, OPERATION(sm::top_k(t[0], 3).values), {3, 3}, ELEMENT(ranked(a[0], 1, i[0])[i[1]].first)},
    {"top_k's indices, with ties", {{{5, 2}, 0, 3, true}}, OPERATION(sm::top_k(t[0], 4, 0).indices), {4, 2},
     ELEMENT(ranked(a[0], 0, i[1])[i[0]].second)},

    {"reshape, merging", {cube}, OPERATION(sm::reshape(t[0], {-1, 4})), {15, 4}, ELEMENT(a[0].values[i[0] * 4 + i[1]])},
    {"reshape, dividing", {{{5, 12}}}, OPERATION(sm::reshape(t[0], {5, 1, 3, 4})), {5, 1, 3, 4},
     ELEMENT(a[0](i[0], i[2] * 4 + i[3]))},
    {"reshape, across", {{{1, 5, 6}}}, OPERATION(sm::reshape(t[0], {3, 10})), {3, 10}, ELEMENT(a[0].values[i[0] * 10 + i[1]])},
    {"reshape of nothing", {{{0, 4}}}, OPERATION(sm::reshape(t[0], {2, 0, 3})), {2, 0, 3}},
    {"reshape of a transpose", {matrix}, OPERATION(sm::reshape(sm::transpose(t[0]), {20})), {20},
     ELEMENT(a[0](i[0] % 5, i[0] / 5))},
    {"permute", {cube}, OPERATION(sm::permute(t[0], {2, 0, 1})), {4, 3, 5}, ELEMENT(a[0](i[1], i[2], i[0]))},
    {"slices", {{{9, 3}}}, OPERATION(sm::slice(t[0], 0, {1, 6}) * sm::slice(t[0], 0, {4, 9})), {5, 3},
     ELEMENT(a[0](i[0] + 1, i[1]) * a[0](i[0] + 4, i[1]))},
    {"unbind", {{{5, 3, 4}}}, OPERATION(mix_parts(sm::unbind(t[0], 1))), {5, 4},
     ELEMENT(a[0](i[0], 0, i[1]) * (a[0](i[0], 2, i[1]) + 2))},
    {"concatenate", {matrix, {{5, 0}}, {{5, 3}}}, OPERATION(sm::concatenate(t, 1)), {5, 7},
     ELEMENT(i[1] < 4 ? a[0](i[0], i[1]) : a[2](i[0], i[1] - 4))},

    {"einsum", {cube, {{4, 7}}}, OPERATION(sm::einsum("bsm,mh->bsh", t[0], t[1])), {3, 5, 7},
     ELEMENT(SUM(m, 4, a[0](i[0], i[1], m) * a[1](m, i[2])))},
    {"einsum, batched", {cube, {{2, 4, 3}}}, OPERATION(sm::einsum("bik,jkb->jbi", t[0], t[1])), {2, 3, 5},
     ELEMENT(SUM(k, 4, a[0](i[1], i[2], k) * a[1](i[0], k, i[1])))},
    {"einsum, two summed", {cube, {{5, 2, 3}}}, OPERATION(sm::einsum("pqm,qnp->mn", t[0], t[1])), {4, 2},
     ELEMENT(SUM(p, 3, SUM(q, 5, a[0](p, q, i[0]) * a[1](q, i[1], p))))},
    {"einsum, dot", {matrix, {{4, 5}}}, OPERATION(sm::einsum("ij,ji->", t[0], t[1])), {},
     ELEMENT(SUM(p, 5, SUM(q, 4, a[0](p, q) * a[1](q, p))))},
    {"einsum, dots of rows", {matrix, matrix}, OPERATION(sm::einsum("ij,ij->i", t[0], t[1])), {5},
     ELEMENT(SUM(q, 4, a[0](i[0], q) * a[1](i[0], q)))},
    {"einsum, outer", {matrix, {{3}}}, OPERATION(sm::einsum("ij,k->ki", t[0], t[1])), {3, 5},
     ELEMENT(SUM(q, 4, a[0](i[1], q)) * a[1](i[0]))},
    {"einsum of one", {cube}, OPERATION(sm::einsum("abc->ca", t[0])), {4, 3}, ELEMENT(SUM(q, 5, a[0](i[1], q, i[0])))},
    {"einsum of three", {matrix, {{4, 3}}, {{3}}}, OPERATION(sm::einsum("ij,jk,k->i", t)), {5},
     ELEMENT(SUM(j, 4, SUM(k, 3, a[0](i[0], j) * a[1](j, k) * a[2](k))))},
    {"einsum into a layout", {matrix, {{4, 3}}},
     OPERATION(sm::einsum("ij,jk->ik", t[0], t[1], {.layout = sm::Layout{"y", {}}})), {5, 3},
     ELEMENT(SUM(j, 4, a[0](i[0], j) * a[1](j, i[1])))},
    {"linear", {cube, {{4, 7}}, {{7}}}, OPERATION(sm::linear(t[0], t[1], t[2])), {3, 5, 7},
     ELEMENT(SUM(m, 4, a[0](i[0], i[1], m) * a[1](m, i[2])) + a[2](i[2]))},
    {"linear of a vector", {{{4}}, {{7, 4}}, {{7}}}, OPERATION(sm::linear(t[0], t[1], t[2], {.transposed = true})), {7},
     ELEMENT(SUM(m, 4, a[0](m) * a[1](i[0], m)) + a[2](i[0]))},
    {"linear without inputs", {{{3, 0}}, {{0, 2}}, {{2}}}, OPERATION(sm::linear(t[0], t[1], t[2])), {3, 2},
     ELEMENT(a[2](i[1]))},
    {"linear, tied", {matrix, {{3, 4}}},
     OPERATION(sm::linear(sm::linear(t[0], t[1], {}, {.transposed = true}), t[1]) +
               sm::linear(sm::linear(t[0], sm::transpose(t[1])), t[1])), {5, 4},
     ELEMENT(2 * SUM(v, 3, SUM(m, 4, a[0](i[0], m) * a[1](v, m)) * a[1](v, i[1])))},
    {"matmul, transposed", {{{4, 5}}, {{3, 4}}},
     OPERATION(sm::matmul(t[0], t[1], {.transpose_a = true, .transpose_b = true})), {5, 3},
     ELEMENT(SUM(k, 4, a[0](k, i[0]) * a[1](i[1], k)))},
    {"matmul by SUMMA", {matrix, {{4, 3}}}, OPERATION(sm::matmul(t[0], t[1], {.algorithm = sm::Algorithm::summa})),
     {5, 3}, ELEMENT(SUM(k, 4, a[0](i[0], k) * a[1](k, i[1])))},
  };
}
// clang-format on

}  // namespace testing
