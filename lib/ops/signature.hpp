#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardmesh {

/// The terms on each side of "->".
struct Signature {
  std::vector<std::string> operands;
  std::vector<std::string> results;
};

/// Spaces are ignored. Throws unless each term has up to `max_dims` letters or '_', no letter
/// twice, and there are `operands` terms on the left that hold every letter on the right.
Signature parse_signature(std::string_view text, std::size_t operands);

inline bool has(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace shardmesh
