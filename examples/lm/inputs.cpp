#include "inputs.hpp"

#include <fmt/format.h>

#include "shardmesh/core/error.hpp"
#include "shardmesh/core/file.hpp"

namespace lm {

sm::Tokenizer load_tokenizer(const std::string& vocabulary, bool cased) {
  sm::Tokenizer tokenizer = sm::Tokenizer::load(vocabulary, word_rules(cased));
  if (cased && tokenizer.rules().lowercase) {
    throw sm::Error(fmt::format("--cased contradicts {}, which lowercases", vocabulary));
  }
  return tokenizer;
}

sm::Index total_bytes(std::span<const std::string> files) {
  sm::Index total = 0;
  for (const std::string& file : files) {
    std::error_code unknown;
    total += static_cast<sm::Index>(std::filesystem::file_size(file, unknown));
    if (unknown) return 0;
  }
  return total;
}

void check_output(const std::string& output, std::span<const std::string> inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, input, missing)) {
      throw sm::Error(fmt::format("--out would overwrite the input {}", input));
    }
  }
  const sm::FileReplacement trial(output);
}

}  // namespace lm
