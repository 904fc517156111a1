#pragma once

#include <string_view>

#include "shardmesh/comm/group.hpp"
#include "shardmesh/core/error.hpp"

// What SHARDMESH_CHECK=1 adds to a collective call. Without it, nothing here communicates.
namespace shardmesh::detail {

bool checks_calls(const Group& group);

/// Tells the other ranks of a call that this one is about to refuse it, if calls are checked. It
/// stands for the opening of the call's Exchange, and throws unless all refuse it alike.
void announce_refusal(const Group& group, std::string_view operation, std::string_view reason);

/// Runs `check`, a test of this rank's arguments, just before a call opens its Exchange.
template <class Check>
void check_arguments(const Group& group, std::string_view operation, const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    announce_refusal(group, operation, error.what());
    throw;
  }
}

/// If calls are checked, throws on every rank unless each sends every other as many elements as
/// that one expects.
void check_lengths(const Group& group, std::string_view operation, FunctionRef<Index(int)> sent_to,
                   FunctionRef<Index(int)> expected_from);

}  // namespace shardmesh::detail
