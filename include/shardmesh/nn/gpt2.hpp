#pragma once

#include <filesystem>

#include "shardmesh/nn/decoder.hpp"

// Hugging Face's folders for GPT-2: a config.json and a model.safetensors. Every call is
// collective, and throws any failure on every rank. `parameters` are those of one Decoder.
namespace shardmesh::nn {

/// The sizes of a folder's model. Throws if it computes anything that a Decoder does not.
DecoderConfig read_gpt2_config(const Group& group, const std::filesystem::path& folder);

/// Each rank reads only its share of the weights.
void load_gpt2(const std::filesystem::path& folder, const DecoderConfig& config,
               const Parameters& parameters);

/// Creates the folder if need be, and replaces each file atomically. Throws if the model has
/// experts or a query layer.
void save_gpt2(const std::filesystem::path& folder, const DecoderConfig& config,
               const Parameters& parameters);

}  // namespace shardmesh::nn
