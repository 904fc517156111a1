#pragma once

#include <string>
#include <string_view>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/function_ref.hpp"

namespace shardmesh {

/// Runs `action`, which must not communicate. If it throws on any rank, every rank throws an Error
/// with the first such rank's message. Collective.
void agree(const Group& group, FunctionRef<void()> action);

/// Rank `root`'s text, on every rank. Collective.
std::string broadcast_text(const Group& group, std::string text, int root);

/// Throws on every rank unless `value` is the same on all. The message reads "`what` differs
/// between ranks", with two of the values. Collective.
void require_same(const Group& group, std::string_view what, Index value);

}  // namespace shardmesh
