#pragma once

#include <string_view>

namespace shardmesh {

/// Whether JSON text nests more than `deepest` levels. For use before parsing: nlohmann's own
/// callback takes quadratic time on a long list of objects.
inline bool json_nests_past(std::string_view text, int deepest) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size() && depth <= deepest; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += int{c == '[' || c == '{'} - int{c == ']' || c == '}'};
  }
  return depth > deepest;
}

}  // namespace shardmesh
