#include "shardmesh/ops/rule.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "ops/signature.hpp"
#include "tensor/axis_set.hpp"

namespace shardmesh {
namespace {

constexpr int most_ranks_priced = 16;

struct Factor {
  char letter;
  Index size;
  std::vector<Split> candidates;  // The preferred first, and no split last.
  Split chosen;
};

/// The elements that some ranks, spread over the mesh, receive on the way between distributions.
double move_cost(const Distribution& from, const Distribution& to) {
  const MeshShape& mesh = from.mesh();
  const AxisSet summed = pending_set(from) & ~pending_set(to);
  const double terms = mesh.extent(axes_in(summed & ~replica_set(to)));
  const double copies = mesh.extent(axes_in(summed & replica_set(to)));
  const int priced = std::min(mesh.size(), most_ranks_priced);
  double cost = 0;
  for (int sample = 0; sample < priced; ++sample) {
    const int rank = Index{sample} * (mesh.size() - 1) / std::max(priced - 1, 1);
    const Box tile = to.box(rank);
    const double size = element_count(tile.shape);
    cost += size * (terms + 2 * (copies - 1) / copies) -
            element_count(intersect(tile, from.box(rank)).shape);
  }
  return cost;
}

/// The split of a dimension in units of `scale` elements; balanced if it cuts inside a unit.
Split scaled_down(const Distribution& operand, int dim, Index scale) {
  const Split& split = operand.layout().dims[dim];
  if (scale == 1) return split;
  Split plain(split.axes);
  if (split.boundaries.empty() && split.granule % scale == 0) {
    return plain.in_granules(split.granule / scale);
  }
  const int parts = operand.parts(dim);
  std::vector<Index> boundaries{0};
  bool balanced = true;
  for (int part = 0; part < parts; ++part) {
    const Index end = operand.part(dim, part).end;
    if (end % scale != 0) return plain;
    boundaries.push_back(end / scale);
    balanced &= end / scale == balanced_part({0, operand.shape()[dim] / scale}, parts, part).end;
  }
  return balanced ? plain : plain.at(boundaries);
}

Split scaled_up(Split split, Index scale) {
  split.granule *= scale;
  for (Index& boundary : split.boundaries) boundary *= scale;
  return split;
}

/// Tries every way to give each factor one of the splits that the operands suggest, and to keep or
/// take each pending sum.
class Planner {
 public:
  Planner(const Rule& rule, std::span<const Distribution> operands)
      : rule_(rule),
        operands_(operands),
        signature_(parse_signature(rule.signature, operands.size())),
        mesh_(operands[0].mesh()),
        carried_(operands.size()) {
    find_factors();
    find_candidates();
  }

  OperationPlan best() && {
    choose_splits(0, 0);
    return std::move(best_);
  }

 private:
  Factor* find(char letter) {
    const auto found = std::find_if(factors_.begin(), factors_.end(),
                                    [&](const Factor& factor) { return factor.letter == letter; });
    return found == factors_.end() ? nullptr : &*found;
  }

  AxisSet set_of(const Split& split) const { return axis_set(mesh_.axis_indices(split.axes)); }

  void add_sizes(const std::string& term, const Shape& shape) {
    if (std::ssize(term) != shape.size()) {
      fail("\"{}\" needs {} dimension(s) for '{}', not {}", rule_.signature, term.size(), term,
           to_string(shape));
    }
    for (int dim = 0; dim < shape.size(); ++dim) {
      const char letter = term[dim];
      if (letter == '_') continue;
      Factor* factor = find(letter);
      if (factor == nullptr) {
        factors_.push_back({letter, shape[dim]});
      } else if (has(rule_.scaled, letter)) {
        factor->size = std::gcd(factor->size, shape[dim]);
      } else if (factor->size != shape[dim] && !has(rule_.loose, letter)) {
        fail("the sizes {} and {} differ, for '{}' in \"{}\"", factor->size, shape[dim], letter,
             rule_.signature);
      }
    }
  }

  void find_factors() {
    for (std::size_t index = 0; index < operands_.size(); ++index) {
      if (operands_[index].mesh() != mesh_) fail("they are on different meshes");
      add_sizes(signature_.operands[index], operands_[index].shape());
    }
    if (rule_.result_shape) add_sizes(signature_.results[0], *rule_.result_shape);
  }

  Index scale_of(const Factor& factor, Index size) const {
    return has(rule_.scaled, factor.letter) && size > 0 ? size / factor.size : 1;
  }

  static void suggest(Factor& factor, const Split& split) {
    std::vector<Split>& known = factor.candidates;
    if (std::find(known.begin(), known.end(), split) == known.end()) known.push_back(split);
  }

  void find_candidates() {
    AxisSet evicted = 0;
    for (std::size_t index = 0; index < operands_.size(); ++index) {
      const Distribution& operand = operands_[index];
      for (int dim = 0; dim < operand.shape().size(); ++dim) {
        Factor* factor = find(signature_.operands[index][dim]);
        if (factor == nullptr || has(rule_.whole, factor->letter)) {
          evicted |= axis_set(operand.axes(dim)) & long_axes(mesh_);
          continue;
        }
        Split split = scaled_down(operand, dim, scale_of(*factor, operand.shape()[dim]));
        if (has(rule_.loose, factor->letter)) split.boundaries.clear();
        for (; !split.axes.empty(); split.axes.pop_back(), split.boundaries.clear()) {
          suggest(*factor, split);
        }
      }
    }
    for (Factor& factor : factors_) {
      suggest(factor, {});
      if (has(rule_.whole, factor.letter) || !has(signature_.results[0], factor.letter)) continue;
      // An axis that must leave its dimension moves less by splitting another than by a gather.
      for (const std::string& axis : names_in(evicted, mesh_)) {
        for (Split split : std::vector(factor.candidates)) {
          if (std::find(split.axes.begin(), split.axes.end(), axis) != split.axes.end()) continue;
          split.axes.push_back(axis);
          split.boundaries.clear();
          const int parts = mesh_.extent(mesh_.axis_indices(split.axes));
          if (parts * split.granule <= factor.size) suggest(factor, split);
        }
      }
    }
  }

  void choose_splits(std::size_t next, AxisSet used) {
    if (next == factors_.size()) return choose_sums(0, used);
    for (const Split& split : factors_[next].candidates) {
      if (least_cost_ == 0) return;
      if ((set_of(split) & used) != 0) continue;
      factors_[next].chosen = split;
      choose_splits(next + 1, used | set_of(split));
    }
  }

  void choose_sums(int axis, AxisSet used) {
    if (axis == std::ssize(mesh_.axes())) return consider(used);
    const AxisSet bit = AxisSet{1} << axis;
    const int count = static_cast<int>(operands_.size());
    const auto try_carrying = [&](int first, int end) {
      for (int index = first; index < end; ++index) {
        if (index >= rule_.linear_operands || (pending_set(operands_[index]) & bit) == 0) return;
      }
      for (int index = first; index < end; ++index) carried_[index] |= bit;
      choose_sums(axis + 1, used | bit);
      for (int index = first; index < end; ++index) carried_[index] &= ~bit;
    };
    if ((used & bit) == 0 && rule_.linearity == Linearity::together) try_carrying(0, count);
    if ((used & bit) == 0 && rule_.linearity == Linearity::each) {
      for (int index = 0; index < count; ++index) try_carrying(index, index + 1);
    }
    choose_sums(axis + 1, used);
  }

  /// `operand` is null for a result.
  Distribution distribute(const std::string& term, const Shape& shape, AxisSet pending,
                          const Distribution* operand) {
    std::vector<Split> splits(term.size());
    for (int dim = 0; dim < shape.size(); ++dim) {
      const Factor* factor = find(term[dim]);
      if (factor == nullptr) continue;
      const bool keeps_own = operand != nullptr && has(rule_.loose, factor->letter) &&
                             operand->layout().dims[dim].axes == factor->chosen.axes;
      splits[dim] = keeps_own ? operand->layout().dims[dim]
                              : scaled_up(factor->chosen, scale_of(*factor, shape[dim]));
    }
    return {mesh_, shape, Layout(std::move(splits), names_in(pending, mesh_))};
  }

  Distribution distribute_result(std::size_t index, AxisSet pending) {
    const std::string& term = signature_.results[index];
    Shape shape;
    for (const char letter : term) shape.push_back(letter == '_' ? 1 : find(letter)->size);
    if (index == 0 && rule_.result_shape) shape = *rule_.result_shape;
    for (const Factor& factor : factors_) {
      if (has(term, factor.letter) || has(rule_.combined, factor.letter)) continue;
      pending |= set_of(factor.chosen);
    }
    return distribute(term, shape, pending, nullptr);
  }

  void consider(AxisSet used) {
    OperationPlan plan;
    AxisSet carried = 0;
    double moved = 0;
    for (std::size_t index = 0; index < operands_.size(); ++index) {
      const Distribution& operand = operands_[index];
      const Distribution& input = plan.inputs.emplace_back(
          distribute(signature_.operands[index], operand.shape(), carried_[index], &operand));
      moved += move_cost(operand, input);
      carried |= carried_[index];
    }
    double cost = moved;
    for (std::size_t index = 0; index < signature_.results.size(); ++index) {
      const Distribution& result = plan.results.emplace_back(distribute_result(index, carried));
      // A sum that is put off still has to be taken, perhaps of a larger tensor.
      cost +=
          move_cost(result, with_pending(result, moved > 0 ? 0 : pending_set(result) & ~carried));
    }
    if (cost >= least_cost_) return;
    for (const Distribution& input : plan.inputs) {
      plan.gradients.push_back(with_pending(input, used & replica_set(input)));
    }
    least_cost_ = cost;
    best_ = std::move(plan);
  }

  const Rule& rule_;
  std::span<const Distribution> operands_;
  Signature signature_;
  const MeshShape& mesh_;
  std::vector<Factor> factors_;
  std::vector<AxisSet> carried_;  // For each operand, the pending sums that it keeps.
  double least_cost_ = std::numeric_limits<double>::infinity();
  OperationPlan best_;
};

}  // namespace

OperationPlan plan_operation(const Rule& rule, std::span<const Distribution> operands) {
  return Planner(rule, operands).best();
}

}  // namespace shardmesh
