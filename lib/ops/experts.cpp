#include "shardmesh/ops/experts.hpp"

#include "core/fail.hpp"
#include "ops/tiles.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "tensor/faults.hpp"
#include "tensor/move.hpp"

namespace shardmesh {
namespace {

constexpr std::string_view name = "mixture_of_experts";

// The order of the operands.
enum Operand : std::uint8_t { token_rows, router, first_weights, second_weights, padding };

void require_shapes(const Tensor& tokens, const ExpertParameters& weights, moe::ExpertKind kind,
                    const std::optional<Tensor>& mask) {
  const Tensor operands[] = {tokens, weights.router, weights.in, weights.out};
  require_one_mesh(name, operands);
  require_floating(name, operands);
  const Shape& out = weights.out.shape();
  const Index factor = kind == moe::ExpertKind::swiglu ? 2 : 1;
  if (tokens.shape().size() < 2 || out.size() != 3 || tokens.shape().back() != out[2] ||
      weights.router.shape() != Shape{out[2], out[0]} ||
      weights.in.shape() != Shape{out[0], out[2], factor * out[1]}) {
    refuse(name, operands,
           fmt::format("the shapes must be [..., width], [width, experts], [experts, width, "
                       "{}hidden] and [experts, hidden, width]",
                       factor == 2 ? "2 * " : ""));
  }
  const Shape rows(std::span(tokens.shape().begin(), tokens.shape().end() - 1));
  if (mask && mask->shape() != rows)
    refuse(name, {tokens, *mask}, "the mask needs one value a token");
}

/// One axis splits two factors here, tokens and experts, which no Rule can say.
OperationPlan plan_experts(std::span<const Tensor> operands) {
  const Distribution& tokens = operands[token_rows].distribution();
  const MeshShape& mesh = tokens.mesh();
  const Split experts(operands[first_weights].layout().dims[0].axes);
  const AxisSet holders = axis_set(operands[first_weights].distribution().axes(0));
  Split rows = tokens.layout().dims[0];
  const AxisSet sharers = split_set(tokens) | holders;
  for (const int axis : axes_in(sharers & ~axis_set(tokens.axes(0)))) {
    rows.axes.push_back(mesh.axes()[axis].name);
    if (mesh.axes()[axis].size > 1) rows = Split(rows.axes);
  }
  const Layout layouts[] = {{rows, {}}, {}, {experts, {}, {}}, {experts, {}, {}}, {rows}};
  OperationPlan plan;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Distribution& input =
        plan.inputs.emplace_back(mesh, operands[index].shape(), layouts[index]);
    plan.gradients.push_back(with_pending(input, sharers & replica_set(input)));
  }
  plan.results = {plan.inputs[token_rows], Distribution(mesh, {}, {})};
  return plan;
}

double value_of(const Tensor& scalar) {
  double value = 0;
  kernels::copy(scalar.tile(), {reinterpret_cast<std::byte*>(&value), DType::f64, {}, {}});
  return value;
}

/// A forward pass, as its backward pass needs it.
struct SavedExperts {
  std::vector<Tensor> inputs;
  moe::Axes axes;
  moe::Layer layer;
  std::optional<moe::Pass> pass;

  moe::Weights weights() const {
    return {inputs[router].tile().matrix(),
            {inputs[first_weights].tile(), inputs[second_weights].tile()}};
  }

  void trace() const {
    if (!TracedStep::wanted() || inputs[first_weights].distribution().parts(0) == 1) return;
    TracedStep::add({"all-to-all", axes.experts, pass->bytes_sent(), "to the experts and back"});
  }

  void operator()(Backward& backward) const {
    const Backward::Target targets[] = {backward.target(router, true),
                                        backward.target(first_weights, true),
                                        backward.target(second_weights, true)};
    const bool adds = targets[0].has_values || targets[1].has_values || targets[2].has_values;
    for (const auto& [term, has_values] : targets) {
      if (adds && !has_values) kernels::fill(term.mutable_tile(), 0);
    }
    const moe::Gradients gradients{
        backward.fresh(token_rows).mutable_tile().matrix(),
        targets[0].tensor.mutable_tile().matrix(),
        {targets[1].tensor.mutable_tile(), targets[2].tensor.mutable_tile()}};
    layer.backward(*pass, inputs[token_rows].tile().matrix(), weights(),
                   backward.gradient(0).tile().matrix(),
                   {value_of(backward.gradient(1)), value_of(backward.gradient(2))}, gradients,
                   adds ? moe::Reduction::accumulated : moe::Reduction::partial);
    trace();
  }
};

}  // namespace

ExpertResults mixture_of_experts(const Tensor& tokens, const ExpertParameters& weights,
                                 const moe::Mode& mode, const moe::LayerOptions& options,
                                 const std::optional<Tensor>& mask) {
  require_shapes(tokens, weights, options.kind, mask);
  const Shape matrix = row_shape(tokens.shape());
  std::vector<Tensor> operands{reshape(tokens, matrix), weights.router, weights.in, weights.out};
  if (mask) operands.push_back(reshape(equal(equal(*mask, 0), 0), {matrix[0]}));

  std::vector<Tensor> results;
  moe::Load load;
  {
    Call call(name, operands, std::make_shared<OperationPlan>(plan_experts(operands)));
    const moe::Axes axes{call.input(token_rows).layout().dims[0].axes,
                         call.input(first_weights).layout().dims[0].axes};
    SavedExperts saved{{}, axes, {tokens.mesh(), axes, options}};
    for (int index = 0; index < std::ssize(operands); ++index)
      saved.inputs.push_back(call.input(index));
    moe::Mask real;
    if (mask) {
      const ConstView bytes = (saved.inputs[padding] = copy_of(call.input(padding))).tile();
      real = {reinterpret_cast<const std::uint8_t*>(bytes.data),
              static_cast<std::size_t>(bytes.size())};
    }
    const DType wide = accumulator_of(tokens.dtype());
    results = {call.result(tokens.dtype()), call.result(wide, 1), call.result(wide, 1)};
    raise_deferred_faults(tokens.mesh());
    saved.pass = saved.layer.forward(call.input().tile().matrix(), saved.weights(),
                                     results[0].mutable_tile().matrix(), mode, real);
    saved.trace();
    kernels::fill(results[1].mutable_tile(), saved.pass->gate().losses().balance);
    kernels::fill(results[2].mutable_tile(), saved.pass->gate().losses().z);
    load = saved.pass->gate().load();
    results = call.finish_all(std::move(results), std::move(saved));
  }
  const Tensor rows = reshard(results[0], Layout(operands[token_rows].layout().dims));
  return {reshard(reshape(rows, tokens.shape()), Layout(tokens.layout().dims)), results[1],
          results[2], std::move(load)};
}

}  // namespace shardmesh
