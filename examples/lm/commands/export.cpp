#include <memory>

#include "run_folder.hpp"
#include "saved_model.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/nn/gpt2.hpp"
#include "support/command.hpp"

namespace lm {
namespace {

struct Options {
  std::string checkpoint;
  std::string out;
};

void export_model(const sm::Group& world, const Options& options) {
  const SavedModel saved(world, options.checkpoint);
  sm::agree(world, [&] { require_unused(options.out, "choose another --out"); });
  const LoadedModel model(saved, sm::Mesh(world, {{"y", world.size()}}), sm::DType::f32);
  save_gpt2(options.out, saved.config(), model.parameters);
  sm::agree(world, [&] {
    if (world.rank() != 0) return;
    if (saved.tokenizer()) save_tokenizer(*saved.tokenizer(), options.out);
    fmt::print("wrote {} to {}\n", to_string(saved.config()), options.out);
  });
}

std::function<int()> setup(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  app.add_option("--checkpoint", options->checkpoint, "The folder of a run with a dense model")
      ->required();
  app.add_option("--out", options->out, "A new or empty folder")->required();
  return [options] {
    return sm::run_program(program_name,
                           [&](const sm::Group& world) { export_model(world, *options); });
  };
}

const support::Command command("export", "Write a model as a Hugging Face GPT-2 folder", setup);

}  // namespace
}  // namespace lm
