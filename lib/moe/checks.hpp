#pragma once

#include <initializer_list>
#include <string_view>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/view.hpp"

namespace shardmesh::moe::detail {

/// A number that all ranks of a call must share.
struct Common {
  std::string_view name;
  Index value;
};

/// Throws on every rank if `check` throws on any, or if the ranks differ in something `common`.
/// Collective; it takes one round of messages, since each rank has shapes of its own.
void check_together(const Group& group, std::string_view operation,
                    std::initializer_list<Common> common, FunctionRef<void()> check);

/// Throws unless `view` has this shape and a floating-point type.
void require_floats(std::string_view operation, std::string_view name, const ConstView& view,
                    const Shape& shape);

}  // namespace shardmesh::moe::detail
