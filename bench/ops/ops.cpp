#include <fmt/format.h>

#include <cmath>

#include "shardmesh/comm/program.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/ops/arithmetic.hpp"
#include "shardmesh/ops/autograd.hpp"
#include "shardmesh/ops/einsum.hpp"
#include "shardmesh/ops/layers.hpp"
#include "shardmesh/ops/reductions.hpp"
#include "shardmesh/ops/views.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/reshard.hpp"
#include "support/command.hpp"
#include "timing.hpp"

namespace {

namespace sm = shardmesh;
using sm::Index;
using sm::Tensor;
using Tensors = std::vector<Tensor>;

struct Options {
  Index batch = 8, seq = 256, width = 768;
  std::string dtype = "f32";
  std::vector<std::string> only;
  bool json = false;
};

struct Operand {
  sm::Shape shape;
  int split = -1;   ///< The dimension that the ranks divide.
  Index below = 0;  ///< If set, the operand holds indices below it.
};

struct Case {
  std::string name;
  std::vector<Operand> operands;
  Tensor (*operation)(const Tensors&);
};

/// The same list as in bench/peers/torch_ops.py.
std::vector<Case> cases(const Options& options) {
  const Index b = options.batch, s = options.seq, w = options.width;
  const Index depth = w % 64 == 0 ? 64 : w;
  const Operand x{{b, s, w}, 0}, by_width{{b, s, w}, 2}, vector{{w}},
      heads{{b, s, w / depth, depth}, 0};
  using T = const Tensors&;
  return {
      {"add", {x, x}, [](T t) { return t[0] + t[1]; }},
      {"multiply, broadcast", {x, vector}, [](T t) { return t[0] * t[1]; }},
      {"x / (abs(y) + 1)", {x, x}, [](T t) { return t[0] / (sm::abs(t[1]) + 1); }},
      {"exp", {x}, [](T t) { return sm::exp(t[0]); }},
      {"relu", {x}, [](T t) { return sm::relu(t[0]); }},
      {"gelu", {x}, [](T t) { return sm::gelu(t[0]); }},
      {"sum", {x}, [](T t) { return sm::sum(t[0], {0, 1}); }},
      {"mean", {x}, [](T t) { return sm::mean(t[0], {2}); }},
      {"max", {x}, [](T t) { return sm::max(t[0], {2}); }},
      {"cumsum", {x}, [](T t) { return sm::cumsum(t[0], 2); }},
      {"top_k",
       {x},
       [](T t) { return sm::top_k(t[0], std::min<Index>(8, t[0].shape()[2])).values; }},
      {"softmax", {x}, [](T t) { return sm::softmax(t[0]); }},
      {"softmax, split", {by_width}, [](T t) { return sm::softmax(t[0]); }},
      {"layer_norm", {x, vector, vector}, [](T t) { return sm::layer_norm(t[0], t[1], t[2]); }},
      {"layer_norm, split",
       {by_width, vector, vector},
       [](T t) { return sm::layer_norm(t[0], t[1], t[2]); }},
      {"rms_norm", {x, vector}, [](T t) { return sm::rms_norm(t[0], t[1]); }},
      {"reshape of a transpose",
       {x},
       [](T t) { return sm::reshape(sm::transpose(t[0]), {t[0].shape()[0], -1}); }},
      {"slice", {x}, [](T t) { return sm::slice(t[0], 2, {0, t[0].shape()[2] / 2}); }},
      {"concatenate", {x, x}, [](T t) { return sm::concatenate(t, 2); }},
      {"dropout", {x}, [](T t) { return sm::dropout(t[0], 0.1, sm::RandomKey(1)); }},
      {"embedding",
       {{{8192, w}}, {{b, s}, 0, 8192}},
       [](T t) { return sm::embedding(t[0], t[1]); }},
      {"cross_entropy", {x, {{b, s}, 0, w}}, [](T t) { return sm::cross_entropy(t[0], t[1]); }},
      {"cross_entropy, split",
       {by_width, {{b, s}, -1, w}},
       [](T t) { return sm::cross_entropy(t[0], t[1]); }},
      {"linear", {x, {{w, w}}, vector}, [](T t) { return sm::linear(t[0], t[1], t[2]); }},
      {"linear, split weight", {x, {{w, w}, 0}}, [](T t) { return sm::linear(t[0], t[1]); }},
      {"einsum, batched",
       {heads, heads},
       [](T t) { return sm::einsum("bqhd,bkhd->bhqk", t[0], t[1]); }},
      {"attention",
       {heads, heads, heads},
       [](T t) { return sm::attention(t[0], t[1], t[2], {.causal = true}); }},
      {"conv1d",
       {x, {{3, w, 64}}},
       [](T t) { return sm::conv1d(t[0], t[1], {.pad_before = 1, .pad_after = 1}); }},
  };
}

/// An operation's operands, and its result and that result's gradient once it has run.
class Trial {
 public:
  Trial(const Case& tried, const sm::Mesh& mesh, sm::DType dtype) : case_(tried) {
    for (const Operand& operand : tried.operands) {
      sm::Layout layout(std::vector<sm::Split>(operand.shape.size()));
      if (operand.split >= 0) layout.dims[operand.split] = "x";
      const auto index_at = [&](Index at) {
        return static_cast<double>(sm::mix_bits(at) % operand.below);
      };
      operands_.push_back(operand.below > 0
                              ? sm::generate(mesh, operand.shape, layout, index_at, sm::DType::i64)
                              : sm::parameter(sm::uniform(mesh, operand.shape, layout,
                                                          {operands_.size(), 1, dtype})));
    }
    forward();
    seed_ = sm::uniform(mesh, result_->shape(), sm::Layout(result_->layout().dims),
                        {9, 1, result_->dtype()});
  }

  void clear() {
    result_.reset();
    for (const Tensor& operand : operands_) {
      if (operand.history()) sm::clear_gradient(operand);
    }
  }
  void forward() { result_ = case_.operation(operands_); }
  void backward() const { sm::backward(*result_, {seed_}); }

  /// The sums of the squares of the result and of the first operand's gradient.
  std::array<double, 2> fingerprint() {
    clear();
    forward();
    backward();
    const auto squares = [](const Tensor& x) {
      return sm::item(sm::sum(sm::square(sm::cast(sm::detach(x), sm::DType::f64))));
    };
    return {squares(*result_), squares(*sm::gradient(operands_[0]))};
  }

 private:
  const Case& case_;
  Tensors operands_;
  std::optional<Tensor> result_, seed_;
};

/// The time of an addition so small that all of it is overhead, with its derivative recorded.
double overhead(const sm::Mesh& mesh) {
  constexpr int repeats = 1000;
  const Tensor a = sm::parameter(sm::zeros(mesh, {4, 4}, {"x", {}}));
  const auto add_many = [&] {
    for (int repeat = 0; repeat < repeats; ++repeat) a + a;
  };
  return bench::time_calls(mesh.group(), add_many).seconds / repeats;
}

void run(const Options& options, const sm::Group& world) {
  const sm::Mesh mesh(world, {{"x", world.size()}}), alone(MPI_COMM_SELF, {{"x", 1}});
  const sm::DType dtype = sm::parse_dtype(options.dtype);
  std::vector<Case> chosen = cases(options);
  for (const std::string& name : options.only) {
    if (std::any_of(chosen.begin(), chosen.end(), [&](const Case& c) { return c.name == name; }))
      continue;
    throw sm::Error(fmt::format("there is no operation '{}'; without --op, all are listed", name));
  }
  std::erase_if(chosen, [&](const Case& c) {
    return !options.only.empty() &&
           std::count(options.only.begin(), options.only.end(), c.name) == 0;
  });

  bench::Report report;
  report.line("tensor", fmt::format("{} [{}, {}, {}] on {} rank(s)", options.dtype, options.batch,
                                    options.seq, options.width, world.size()));
  double total = 0;
  for (const Case& tried : chosen) {
    Trial trial(tried, mesh, dtype);
    const auto prepare = [&] {
      trial.clear();
      trial.forward();
    };
    const double forward =
        bench::time_calls(world, [&] { trial.forward(); }, [&] { trial.clear(); }).seconds;
    const double backward = bench::time_calls(world, [&] { trial.backward(); }, prepare).seconds;
    const auto found = trial.fingerprint(), expected = Trial(tried, alone, dtype).fingerprint();
    const double tolerance = dtype == sm::DType::bf16 ? 0.02 : 1e-4;
    for (const int part : {0, 1}) {
      if (std::abs(found[part] - expected[part]) <= tolerance * expected[part]) continue;
      throw sm::Error(tried.name + " differs from the same on one rank");
    }
    report.line("time", fmt::format("{:<24}{:9.4f} ms forward, {:9.4f} ms backward", tried.name,
                                    forward * 1e3, backward * 1e3));
    report["operations"][tried.name] = {{"forward", forward}, {"backward", backward}};
    total += forward + backward;
  }
  const double small = overhead(mesh);
  report.line("overhead", fmt::format("{:.3g} microseconds an operation", small * 1e6));
  report["overhead_seconds"] = small;
  report["seconds"] = total;
  if (world.rank() == 0) report.print(options.json);
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.option_defaults()->always_capture_default();
  app.add_option("--batch", options->batch, "Sequences over all ranks")->check(CLI::PositiveNumber);
  app.add_option("--seq", options->seq, "Positions in a sequence")->check(CLI::PositiveNumber);
  app.add_option("--width", options->width, "Values at a position")->check(CLI::PositiveNumber);
  app.add_option("--dtype", options->dtype, "Element type")
      ->check(CLI::IsMember({"f64", "f32", "bf16"}));
  app.add_option("--op", options->only, "Time only these operations");
  app.add_flag("--json", options->json, "End with a line of JSON");
  return [options] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(*options, world); });
  };
}

const support::Command command("ops", "Time each tensor operation, forward and backward", setup);

}  // namespace
