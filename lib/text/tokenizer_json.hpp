#pragma once

#include "shardmesh/text/tokenizer.hpp"

namespace shardmesh::text {

/// Builds the tokenizer that a tokenizer.json describes. Throws on any setting that would give
/// other ids than Hugging Face does before its post-processor.
Tokenizer parse_tokenizer_json(std::string_view contents);

}  // namespace shardmesh::text
