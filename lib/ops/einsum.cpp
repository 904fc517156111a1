#include "shardmesh/ops/einsum.hpp"

#include "core/fail.hpp"
#include "gemm/geometry.hpp"
#include "ops/contraction.hpp"
#include "ops/product_plan.hpp"
#include "ops/signature.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/kernels/reduce.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "tensor/plan_cache.hpp"

namespace shardmesh {
namespace {

struct KeptProduct {
  Product product;
  std::vector<Distribution> operands;
  ProductPlan planned;
};

std::shared_ptr<const KeptProduct> plan_for(std::string_view name, const Product& product,
                                            std::span<const Tensor> operands) {
  std::uint64_t hash = product.whole_mesh;
  for (const std::string* term : {&product.a, &product.b, &product.c}) {
    hash = mix_in(hash, std::hash<std::string>()(*term));
  }
  for (const Tensor& operand : operands) hash = mix_in(hash, operand.distribution().hash());
  if (product.layout) {
    for (const Split& split : product.layout->dims) {
      hash = mix_in(hash, split.granule);
      for (const std::string& axis : split.axes)
        hash = mix_in(hash, std::hash<std::string>()(axis));
    }
  }
  const auto suits = [&](const KeptProduct& kept) {
    return kept.product == product && have_distributions(operands, kept.operands);
  };
  const auto make = [&] {
    KeptProduct kept{product, distributions_of(operands)};
    try {
      kept.planned = plan_product(product, kept.operands);
    } catch (const Error& error) {
      refuse(name, operands, error.what());
    }
    return kept;
  };
  thread_local PlanCache<KeptProduct> cache;
  return cache.find(hash, suits, make);
}

void differentiate(Backward& backward, const KeptProduct& kept, const Tensor& a, const Tensor& b,
                   const GemmOptions& forward) {
  const Product& product = kept.product;
  const Labelled left{a, product.a}, right{b, product.b}, gradient{backward.gradient(), product.c};
  Contraction how{kept.planned.plane,
                  {.workspace_bytes = forward.workspace_bytes, .precision = forward.precision}};
  if (kept.operands.size() > 2 && backward.wants(2)) {
    Shape kept_shape = gradient.tensor.tile().shape;
    for (int dim = 0; dim + 1 < kept_shape.size(); ++dim) kept_shape[dim] = 1;
    kernels::reduce(Combine::sum, gradient.tensor.tile(),
                    reshaped(backward.fresh(2).mutable_tile(), kept_shape));
  }
  if (backward.wants(0)) {
    const auto [term, has_values] = backward.target(0);
    how.adds = has_values;
    contract(gradient, right, {term, product.a}, how);
  }
  if (backward.wants(1)) {
    const auto [term, has_values] = backward.target(1);
    how.adds = has_values;
    contract(left, gradient, {term, product.b}, how);
  }
}

/// `operands` are two factors, and perhaps a bias. `gemm` has its precision set.
Tensor multiply(std::string_view name, const Product& product, std::span<const Tensor> operands,
                DType dtype, const GemmOptions& gemm) {
  require_one_mesh(name, operands);
  require_floating(name, operands);
  if (!is_floating(dtype) || !is_floating(*gemm.precision)) {
    refuse(name, operands, "the result's type and the precision must be floating-point");
  }
  const auto kept = plan_for(name, product, operands);
  Call call(name, operands, {kept, &kept->planned.plan});
  const Tensor &a = call.input(0), &b = call.input(1), c = call.result(dtype);
  Contraction how{kept->planned.plane, gemm};
  // Of the terms of a pending sum, only the first takes the bias.
  const Mesh& mesh = c.mesh();
  if (operands.size() > 2 &&
      mesh.shape().position(mesh.rank(), c.distribution().pending_axes()) == 0) {
    how.bias = call.input(2).tile();
  }
  contract({a, product.a}, {b, product.b}, {c, product.c}, how);
  const Tensor result = call.finish(
      c, [kept, a, b, gemm](Backward& backward) { differentiate(backward, *kept, a, b, gemm); });
  const bool done = !product.layout || result.layout() == *product.layout;
  return done ? result : reshard(result, *product.layout);
}

/// The terms of an einsum, checked against its operands.
Signature einsum_terms(std::string_view subscripts, std::span<const Tensor> operands) {
  try {
    if (has(subscripts, '_'))
      fail("\"{}\" holds more than letters, commas and one \"->\"", subscripts);
    Signature terms = parse_signature(subscripts, operands.size());
    if (terms.results.size() != 1) fail("\"{}\" has more than one result", subscripts);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (std::ssize(terms.operands[index]) == operands[index].shape().size()) continue;
      fail("\"{}\" gives operand {} {} dimension(s)", subscripts, index,
           terms.operands[index].size());
    }
    return terms;
  } catch (const Error& error) {
    refuse("einsum", operands, error.what());
  }
}

/// Sums over the letters that `needed` lacks, and drops them from `letters`.
Tensor sum_unneeded(const Tensor& x, std::string& letters, const std::string& needed) {
  std::vector<int> dims;
  for (int dim = 0; dim < std::ssize(letters); ++dim) {
    if (!has(needed, letters[dim])) dims.push_back(dim);
  }
  std::erase_if(letters, [&](char letter) { return !has(needed, letter); });
  return dims.empty() ? x : sum(x, dims);
}

/// Orders the dimensions of `x` as `wanted` does, with size 1 for the letters that it lacks.
Tensor arranged(const Tensor& x, const std::string& letters, const std::string& wanted) {
  std::vector<int> order;
  Shape shape;
  for (const char letter : wanted) {
    if (has(letters, letter)) order.push_back(static_cast<int>(letters.find(letter)));
    shape.push_back(has(letters, letter) ? x.shape()[order.back()] : 1);
  }
  return reshape(permute(x, order), shape);
}

Tensor multiply_pair(const Tensor& first, const Tensor& second, Product product,
                     const ProductOptions& options) {
  const Tensor operands[] = {sum_unneeded(first, product.a, product.b + product.c),
                             sum_unneeded(second, product.b, product.a + product.c)};
  const DType wider = std::min(first.dtype(), second.dtype());
  const auto summed = [&](char letter) { return !has(product.c, letter); };
  const bool sums = std::any_of(product.a.begin(), product.a.end(), summed);
  const bool alike =
      std::is_permutation(product.a.begin(), product.a.end(), product.b.begin(), product.b.end());
  if ((sums && !alike) || product.c.empty() || options.precision || options.dtype ||
      options.layout) {
    return multiply("einsum", product, operands, options.dtype.value_or(wider),
                    {.precision = options.precision.value_or(wider)});
  }
  // A batch of tiny matrix products would be far slower. Planning checks the sizes.
  require_one_mesh("einsum", operands);
  require_floating("einsum", operands);
  plan_for("einsum", product, operands);
  std::string all = sums ? product.a : product.c;
  const Tensor products =
      arranged(operands[0], product.a, all) * arranged(operands[1], product.b, all);
  const Tensor result = sum_unneeded(products, all, product.c);
  return arranged(result, all, product.c);
}

Layout matmul_layout(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  const std::vector<Split>&left = a.layout().dims, &right = b.layout().dims;
  Split rows = left[options.transpose_a ? 1 : 0], cols = right[options.transpose_b ? 0 : 1];
  if (left[0].axes == right[0].axes && left[1].axes == right[1].axes) {
    if (options.transpose_a) rows = Split(left[0].axes);
    if (options.transpose_b) cols = Split(right[1].axes);
  }
  return {rows, without_axes(cols, rows.axes)};
}

}  // namespace

Tensor einsum(std::string_view subscripts, const Tensor& a, const Tensor& b,
              const ProductOptions& options) {
  const Tensor operands[] = {a, b};
  const Signature terms = einsum_terms(subscripts, operands);
  return multiply_pair(
      a, b, {terms.operands[0], terms.operands[1], terms.results[0], options.layout}, options);
}

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  const Signature terms = einsum_terms(subscripts, operands);
  const std::string& wanted = terms.results[0];
  Tensor result = operands[0];
  std::string letters = terms.operands[0];
  for (std::size_t next = 1; next < operands.size(); ++next) {
    std::string needed = wanted, kept;
    for (std::size_t later = next + 1; later < operands.size(); ++later)
      needed += terms.operands[later];
    for (const char letter : letters + terms.operands[next]) {
      if (has(needed, letter) && !has(kept, letter)) kept += letter;
    }
    if (next + 1 == operands.size()) kept = wanted;
    result = multiply_pair(result, operands[next], {letters, terms.operands[next], kept}, {});
    letters = kept;
  }
  result = sum_unneeded(result, letters, wanted);
  return arranged(result, letters, wanted);
}

Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              const LinearOptions& options) {
  std::vector<Tensor> operands{x, weight};
  if (bias) operands.push_back(*bias);
  const std::string rows = dim_letters(std::max(x.shape().size() - 1, 0));
  return multiply("linear",
                  {rows + 'i', options.transposed ? "oi" : "io", rows + 'o', options.layout},
                  operands, options.dtype.value_or(x.dtype()),
                  {.precision = options.precision.value_or(x.dtype())});
}

Tensor matmul(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  const Tensor operands[] = {a, b};
  try {
    gemm_detail::require_factors({with_pending(a.distribution(), 0), a.dtype()},
                                 {with_pending(b.distribution(), 0), b.dtype()}, options);
  } catch (const Error& error) {
    refuse("matmul", operands, error.what());
  }
  const DType wider = std::min(a.dtype(), b.dtype());
  const GemmOptions plain{.transpose_a = options.transpose_a,
                          .transpose_b = options.transpose_b,
                          .precision = options.precision};
  GemmOptions gemm = options;
  gemm.precision = options.precision.value_or(wider);
  return multiply("matmul",
                  {options.transpose_a ? "km" : "mk", options.transpose_b ? "nk" : "kn", "mn",
                   matmul_layout(a, b, options), options != plain},
                  operands, wider, gemm);
}

}  // namespace shardmesh
