#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "core/fail.hpp"

namespace shardmesh {

/// The enumerator at the position of `name` in `names`. `kind` says in the error what was wanted.
template <class Enum>
Enum parse_name(std::string_view kind, std::span<const std::string_view> names,
                std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    fail("unknown {} '{}': expected one of {}", kind, name, fmt::join(names, ", "));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace shardmesh
