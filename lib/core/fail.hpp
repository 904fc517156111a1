#pragma once

#include <fmt/format.h>

#include <utility>

#include "shardmesh/core/error.hpp"

namespace shardmesh {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] [[gnu::cold]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace shardmesh
