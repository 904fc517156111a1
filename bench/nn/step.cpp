#include <fmt/format.h>
#include <sys/resource.h>

#include <memory>

#include "shardmesh/comm/collectives.hpp"
#include "shardmesh/core/error.hpp"
#include "shardmesh/nn/decoder.hpp"
#include "shardmesh/nn/trainer.hpp"
#include "shardmesh/tensor/create.hpp"
#include "shardmesh/tensor/explain.hpp"
#include "support/command.hpp"
#include "timing.hpp"

namespace bench {
namespace {

namespace sm = shardmesh;
namespace nn = shardmesh::nn;
using sm::Index;

struct Arguments {
  nn::DecoderConfig model{
      .vocabulary = 8192, .positions = 256, .layers = 6, .width = 384, .heads = 6};
  Index batch = 16;
  std::string dtype = "f32";
  std::string mesh;
  bool shard_weights = false;
  bool recompute = false;
  bool explain = false;
  bool json = false;
};

/// The most memory that any rank's process has had resident.
Index peak_resident_bytes(const sm::Group& world) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  Index bytes = usage.ru_maxrss * 1024;
  sm::all_reduce(world, std::span(&bytes, 1), sm::Combine::max);
  return bytes;
}

void run(const sm::Group& world, const Arguments& arguments) {
  const nn::DecoderConfig& config = arguments.model;
  nn::require_valid(config);
  const sm::DType dtype = sm::parse_dtype(arguments.dtype);
  const sm::Mesh mesh(world,
                      arguments.mesh.empty()
                          ? nn::choose_mesh(nn::workload_of(config, arguments.batch, dtype), world)
                          : nn::parse_mesh(arguments.mesh));
  nn::Parameters parameters(nn::Parallelism(mesh, arguments.shard_weights), {.dtype = dtype});
  const nn::Decoder model(parameters, config);
  nn::Trainer trainer(parameters,
                      {.optimizer = {.rate = {.peak = 3e-4}}, .recompute = arguments.recompute});

  // One batch again and again, so that a loss that does not fall shows a fault.
  const auto random_tokens = [&](Index shift) {
    const auto token = [&](Index index) {
      return static_cast<double>(sm::RandomKey(0).bits(index + shift) % config.vocabulary);
    };
    return sm::generate(mesh, {arguments.batch, config.positions},
                        parameters.parallelism().tokens(), token, sm::DType::i32);
  };
  std::vector<double> losses;
  const auto step = [&] {
    const auto objective = [&](Index, const nn::Mode& mode) {
      return model.objective(random_tokens(0), random_tokens(1), mode);
    };
    losses.push_back(trainer.step(1, objective).loss);
  };
  step();
  const Timing timing = time_calls(world, step);
  if (config.vocabulary > 1 && !(losses.back() < losses.front())) {
    throw sm::Error(fmt::format("the loss went from {} to {}", losses.front(), losses.back()));
  }
  if (arguments.explain) {
    const sm::Explain explain;
    step();
    if (world.rank() == 0) fmt::print("{}\n", to_string(explain));
  }

  const double speed = static_cast<double>(arguments.batch * config.positions) / timing.seconds;
  const Index peak = peak_resident_bytes(world);
  Report report;
  report.line("model", fmt::format("{}; {:.1f} million parameters, {}", to_string(config),
                                   parameters.size() / 1e6, arguments.dtype));
  report.line("mesh", to_string(mesh.shape()));
  report_timing(report, world, timing);
  report.line("speed", fmt::format("{:.0f} tokens/s", speed));
  report.line("loss", fmt::format("{:.3f} to {:.3f}", losses.front(), losses.back()));
  report.line("memory", sm::bytes_to_string(peak) + " resident, at most, a rank");
  report["mesh"] = to_string(mesh.shape());
  report["tokens_per_second"] = speed;
  report["peak_bytes"] = peak;
  if (world.rank() == 0) report.print(arguments.json);
}

std::function<int()> set_up(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  nn::DecoderConfig& model = arguments->model;
  app.option_defaults()->always_capture_default();
  app.add_option("--layers", model.layers, "Transformer blocks");
  app.add_option("--model", model.width, "The model's width");
  app.add_option("--heads", model.heads, "Attention heads");
  app.add_option("--seq", model.positions, "Tokens in a sequence");
  app.add_option("--batch", arguments->batch, "Sequences on all ranks together")
      ->check(CLI::Range(Index{1}, Index{1} << 24));
  app.add_option("--vocab", model.vocabulary, "Words in the vocabulary");
  app.add_option("--experts", model.experts, "Experts in every second block");
  app.add_option("--dtype", arguments->dtype, "The precision of activations and products")
      ->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--mesh", arguments->mesh, "Such as data=2,y=2; by default the cost model's");
  app.add_flag("--shard-weights", arguments->shard_weights, "Split the weights along data too");
  app.add_flag("--recompute", arguments->recompute, "Run each block again in the backward pass");
  app.add_flag("--explain", arguments->explain, "List a step's operations and transfers");
  app.add_flag("--json", arguments->json, "End with a line of JSON");
  return [arguments] {
    return sm::run_program("shardmesh-bench",
                           [&](const sm::Group& world) { run(world, *arguments); });
  };
}

const support::Command command("step",
                               "A transformer's training step, from the forward pass to AdamW",
                               set_up);

}  // namespace
}  // namespace bench
