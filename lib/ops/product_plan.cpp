#include "ops/product_plan.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "ops/signature.hpp"

namespace shardmesh {
namespace {

struct Term {
  const std::string& letters;
  Distribution distribution;

  int dim(char letter) const { return static_cast<int>(letters.find(letter)); }
  const Split& split(char letter) const { return distribution.layout().dims[dim(letter)]; }
  AxisSet axes(char letter) const {
    return has(letters, letter) ? axis_set(distribution.axes(dim(letter))) : 0;
  }
};

/// Whether an axis splits different letters in the two, or a letter has different axes.
bool clash(const Term& a, const Term& b) {
  return std::any_of(a.letters.begin(), a.letters.end(), [&](char letter) {
    const AxisSet own = a.axes(letter), other = b.axes(letter);
    return (own & split_set(b.distribution) & ~other) != 0 ||
           (own != 0 && other != 0 && own != other);
  });
}

/// Each letter is split as in the first factor that has it. Where two then want one axis, and the
/// factors split a summed letter alike, its axes go to the one that has its place in its factor:
/// so matrices on (x, y) give a result on (x, y), transposed or not.
Layout natural_layout(const Term& a, const Term& b, const std::string& result) {
  std::vector<Split> splits;
  for (const char letter : result) splits.push_back((has(a.letters, letter) ? a : b).split(letter));
  const auto shared = std::find_if(a.letters.begin(), a.letters.end(), [&](char letter) {
    return !has(result, letter) && a.axes(letter) != 0 && a.axes(letter) == b.axes(letter);
  });
  bool spare = shared != a.letters.end();
  for (std::size_t col = 0; col < result.size(); ++col) {
    for (std::size_t row = 0; row < result.size(); ++row) {
      if (has(a.letters, result[col]) || !has(a.letters, result[row])) continue;
      if ((a.axes(result[row]) & b.axes(result[col])) == 0) continue;
      const bool row_yields = spare && a.dim(*shared) < a.dim(result[row]);
      Split& loser = splits[row_yields ? row : col];
      loser = without_axes(loser, splits[row_yields ? col : row].axes);
      if (!std::exchange(spare, false)) continue;
      const std::vector<std::string>& freed = a.split(*shared).axes;
      loser.axes.insert(loser.axes.end(), freed.begin(), freed.end());
      loser.boundaries.clear();
    }
  }
  return Layout(splits);
}

std::vector<int> long_axes_of(const Term& term, char letter) {
  const auto all = term.distribution.axes(term.dim(letter));
  std::vector<int> axes(all.begin(), all.end());
  std::erase_if(axes, [&](int axis) { return term.distribution.mesh().axes()[axis].size == 1; });
  return axes;
}

bool cut_alike(const Term& a, const Term& b, char letter) {
  if (long_axes_of(a, letter) != long_axes_of(b, letter)) return false;
  for (int part = 0; part < a.distribution.parts(a.dim(letter)); ++part) {
    if (a.distribution.part(a.dim(letter), part) != b.distribution.part(b.dim(letter), part)) {
      return false;
    }
  }
  return true;
}

/// The leading axes of a letter that only divide the work: `a` and `b` are cut alike along them,
/// and `other` is too, or does not use them.
AxisSet independent_axes(const Term& a, const Term& b, const Term& other, char letter) {
  const bool batch = has(other.letters, letter);
  if (!cut_alike(a, b, letter) || (batch && !cut_alike(a, other, letter))) return 0;
  AxisSet axes = 0;
  for (const int axis : long_axes_of(a, letter)) {
    if (!batch && (split_set(other.distribution) >> axis & 1) != 0) break;
    axes |= AxisSet{1} << axis;
  }
  return axes;
}

/// The operands stay as they are, and a GeMM moves what must move; if the letters allow it.
std::optional<ProductPlan> plan_as_gemm(const Product& product, const Term& a, const Term& b,
                                        const Shape& shape) {
  const MeshShape& mesh = a.distribution.mesh();
  const Layout layout =
      product.layout ? Layout(product.layout->dims) : natural_layout(a, b, product.c);
  const Term c{product.c, {mesh, shape, layout}};

  // The rows, the columns and the summed letters: each group is in two terms and not in the third.
  const Term* const groups[3][3] = {{&c, &a, &b}, {&c, &b, &a}, {&a, &b, &c}};
  AxisSet independent = 0, summed = 0;
  for (const auto& [first, second, third] : groups) {
    int moving_letters = 0;
    for (const char letter : first->letters) {
      if (!has(second->letters, letter)) continue;
      const bool is_summed = !has(product.c, letter);
      const bool in_gemm = product.whole_mesh || (is_summed && product.layout);
      const AxisSet own = in_gemm ? 0 : independent_axes(*first, *second, *third, letter);
      const AxisSet all = first->axes(letter) | second->axes(letter) | third->axes(letter);
      const bool moves = (all & long_axes(mesh) & ~own) != 0;
      if (moves && (has(third->letters, letter) || ++moving_letters > 1)) return std::nullopt;
      independent |= own;
      if (is_summed) summed |= own;
    }
  }
  ProductPlan planned{{{a.distribution, b.distribution}, {with_pending(c.distribution, summed)}}};
  for (const Distribution& input : planned.plan.inputs) {
    planned.plan.gradients.push_back(with_pending(input, independent & replica_set(input)));
  }
  const AxisSet used =
      split_set(a.distribution) | split_set(b.distribution) | split_set(c.distribution);
  planned.plane = product.whole_mesh ? (AxisSet{1} << mesh.axes().size()) - 1
                                     : used & long_axes(mesh) & ~independent;
  return planned;
}

void add_bias(OperationPlan& plan, const Distribution& bias) {
  const Distribution& result = plan.results[0];
  if (bias.shape() != Shape{result.shape().back()}) {
    fail("the bias needs the shape [{}]", result.shape().back());
  }
  const Distribution planned(result.mesh(), bias.shape(), {result.layout().dims.back()});
  plan.inputs.push_back(planned);
  plan.gradients.push_back(with_pending(planned, split_set(result) & replica_set(planned)));
}

}  // namespace

ProductPlan plan_product(const Product& product, std::span<const Distribution> operands) {
  const Rule rule{.signature = product.a + "," + product.b + "->" + product.c,
                  .linearity = Linearity::each};
  ProductPlan planned{plan_operation(rule, operands.first(2))};
  const Term a{product.a, with_pending(operands[0], 0)}, b{product.b, with_pending(operands[1], 0)};
  if (product.layout || clash(a, b)) {
    const Shape shape = planned.plan.results[0].shape();
    if (auto as_gemm = plan_as_gemm(product, a, b, shape)) planned = std::move(*as_gemm);
  }
  if (operands.size() > 2) add_bias(planned.plan, operands[2]);
  return planned;
}

}  // namespace shardmesh
