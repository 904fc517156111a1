#include "core/fail.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/ops/views.hpp"
#include "tensor/move.hpp"
#include "tensor/recording.hpp"

namespace shardmesh {
namespace {

/// Some indices of one dimension, left on the ranks that hold them.
Tensor window(const Tensor& x, int dim, Range range) {
  const Distribution& whole = x.distribution();
  Layout layout = whole.layout();
  Shape shape = whole.shape();
  shape[dim] = range.size();
  const auto clamped = [&](Index at) { return std::clamp(at, range.begin, range.end); };
  std::vector<Index> boundaries{0};
  for (int part = 0; part < whole.parts(dim); ++part) {
    boundaries.push_back(clamped(whole.part(dim, part).end) - range.begin);
  }
  layout.dims[dim] = Split(layout.dims[dim].axes).at(boundaries);
  const Range own = intersect(x.box()[dim], range).relative_to(x.box().origin[dim]);
  return x.view(x.mesh(), {whole.mesh(), shape, std::move(layout)}, narrowed(x.tile(), dim, own));
}

/// `window`, brought to `to`, which differs from `x` only in that dimension.
Tensor part_as(const Tensor& x, int dim, Range range, const Distribution& to) {
  if (x.distribution().parts(dim) > 1) return viewed_or_moved(window(x, dim, range), to);
  return x.view(x.mesh(), to, narrowed(x.tile(), dim, range));
}

/// One index of a dimension that is not split, without that dimension.
template <class Byte>
BasicView<Byte> at_index(const BasicView<Byte>& view, int dim, Index index) {
  BasicView<Byte> result(narrowed(view, dim, {index, index + 1}).data, view.dtype, {}, {});
  for (int other = 0; other < view.shape.size(); ++other) {
    if (other == dim) continue;
    result.shape.push_back(view.shape[other]);
    result.strides.push_back(view.strides[other]);
  }
  return result;
}

}  // namespace

Tensor slice(const Tensor& x, int dim, Range range) {
  dim = dim_index("slice", x, dim);
  if (range.end < range.begin || !Range{0, x.shape()[dim]}.contains(range)) {
    refuse("slice", {x},
           fmt::format("dimension {} has no range {}:{}", dim, range.begin, range.end));
  }
  if (range.size() == x.shape()[dim]) return autograd::unchanged(x);
  Rule rule = elementwise_rule("slice", x, Linearity::each);
  rule.loose = rule.signature[dim];
  rule.result_shape = x.shape();
  (*rule.result_shape)[dim] = range.size();
  Call call(rule, {x});
  const Tensor y = part_as(call.input(), dim, range, call.plan().results[0]);
  return call.finish(y, [dim, range](Backward& backward) {
    const auto [whole, has_values] = backward.target(0);
    const Tensor place = window(whole, dim, range);
    const Tensor values = viewed_or_moved(backward.gradient(), place.distribution());
    if (!has_values) {
      const Range own = whole.box()[dim];
      for (const Range outside : {Range{0, range.begin}, Range{range.end, own.end}}) {
        const Range zeros = intersect(own, outside).relative_to(own.begin);
        kernels::fill(narrowed(whole.mutable_tile(), dim, zeros), 0);
      }
    }
    kernels::axpby(1, values.tile(), has_values ? 1 : 0, place.mutable_tile());
  });
}

std::vector<Tensor> unbind(const Tensor& x, int dim) {
  dim = dim_index("unbind", x, dim);
  std::string letters = dim_letters(x.shape().size());
  letters[dim] = '_';
  Call call({.name = "unbind",
             .signature = letters + "->" + std::string(letters).erase(dim, 1),
             .linearity = Linearity::each},
            {x});
  const Tensor& input = call.input();
  std::vector<Tensor> parts;
  for (Index index = 0; index < x.shape()[dim]; ++index) {
    parts.push_back(
        input.view(x.mesh(), call.plan().results[0], at_index(input.tile(), dim, index)));
  }
  return call.finish_all(std::move(parts), [dim](Backward& backward) {
    const auto [whole, has_values] = backward.target(0);
    for (int index = 0; index < whole.shape()[dim]; ++index) {
      kernels::axpby(1, backward.gradient(index).tile(), has_values ? 1 : 0,
                     at_index(whole.mutable_tile(), dim, index));
    }
  });
}

Tensor concatenate(const std::vector<Tensor>& parts, int dim) {
  constexpr std::string_view name = "concatenate";
  require_one_mesh(name, parts);
  dim = dim_index(name, parts[0], dim);
  const std::string letters = dim_letters(parts[0].shape().size());
  Rule rule{.name = std::string(name), .loose = {letters[dim]}, .linearity = Linearity::together};
  std::vector<Range> ranges;
  Index end = 0;
  for (const Tensor& part : parts) {
    if (part.dtype() != parts[0].dtype() || part.shape().size() != std::ssize(letters)) {
      refuse(name, parts, "their types or numbers of dimensions differ");
    }
    ranges.push_back({end, end + part.shape()[dim]});
    end = ranges.back().end;
    rule.signature += letters;
    rule.signature += ranges.size() < parts.size() ? "," : "->";
  }
  rule.signature += letters;
  rule.result_shape = parts[0].shape();
  (*rule.result_shape)[dim] = end;

  Call call(rule, parts);
  const Tensor y = call.result(parts[0].dtype());
  std::vector<Request> moves;
  for (int index = 0; index < std::ssize(parts); ++index) {
    if (y.distribution().parts(dim) == 1) {
      kernels::copy(call.input(index).tile(), narrowed(y.mutable_tile(), dim, ranges[index]));
    } else {
      moves.push_back(start_assign(window(y, dim, ranges[index]), call.input(index)));
    }
  }
  for (Request& move : moves) move.wait();
  return call.finish(y, [dim, ranges](Backward& backward) {
    for (int index = 0; index < std::ssize(ranges); ++index) {
      if (!backward.wants(index)) continue;
      backward.add(index,
                   part_as(backward.gradient(), dim, ranges[index], backward.distribution(index)));
    }
  });
}

}  // namespace shardmesh
