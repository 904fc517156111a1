#pragma once

#include <filesystem>
#include <optional>

#include "program.hpp"
#include "shardmesh/io/stored_tensors.hpp"
#include "shardmesh/nn/decoder.hpp"
#include "shardmesh/text/tokenizer.hpp"

namespace lm {

/// Inside a run's folder.
inline constexpr const char* checkpoint_name = "checkpoint";

/// A model's description, for a checkpoint.
sm::Metadata describe(const sm::nn::DecoderConfig& config,
                      const std::optional<sm::Tokenizer>& tokenizer);

/// Writes the files from which Hugging Face's BertTokenizer is made.
void save_tokenizer(const sm::Tokenizer& tokenizer, const std::filesystem::path& folder);

/// A run's folder, or a Hugging Face GPT-2 folder.
class SavedModel {
 public:
  /// Reads all but the weights. Collective.
  SavedModel(const sm::Group& world, const std::filesystem::path& folder);

  const sm::nn::DecoderConfig& config() const { return config_; }
  /// None if the model came with no WordPiece vocabulary.
  const std::optional<sm::Tokenizer>& tokenizer() const { return tokenizer_; }
  /// None for a Hugging Face folder.
  const std::optional<sm::StoredTensors>& checkpoint() const { return checkpoint_; }
  /// An entry of the checkpoint's metadata. Throws if there is none.
  const std::string& note(const std::string& key) const;

  /// Collective.
  void load(const sm::nn::Parameters& parameters) const;

 private:
  std::filesystem::path folder_;
  std::optional<sm::StoredTensors> checkpoint_;
  sm::nn::DecoderConfig config_;
  std::optional<sm::Tokenizer> tokenizer_;
};

/// A saved model, ready for passes without gradients.
struct LoadedModel {
  /// Collective.
  LoadedModel(const SavedModel& saved, const sm::Mesh& mesh, sm::DType dtype);

  sm::nn::Parameters parameters;
  sm::nn::Decoder decoder;
};

/// The mesh that the option --mesh names, or if that is empty the best one for `work`.
sm::Mesh make_mesh(const sm::Group& world, const std::string& option, const sm::nn::Workload& work);

}  // namespace lm
