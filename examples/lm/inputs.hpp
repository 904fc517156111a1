#pragma once

#include <span>
#include <string>

#include "program.hpp"
#include "shardmesh/text/tokenizer.hpp"

namespace lm {

inline sm::WordRules word_rules(bool cased) {
  return cased ? sm::WordRules::cased() : sm::WordRules::uncased();
}

/// The tokenizer for the options --vocab and --cased. Throws if they contradict each other.
sm::Tokenizer load_tokenizer(const std::string& vocabulary, bool cased);

/// The bytes of some files together; 0 if that is unknown, as for a pipe.
sm::Index total_bytes(std::span<const std::string> files);

/// Throws if `output` cannot be written or is one of the inputs. For calling before long work.
void check_output(const std::string& output, std::span<const std::string> inputs);

}  // namespace lm
