#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "shardmesh/core/error.hpp"
#include "shardmesh/core/shape.hpp"

// JSON from files, which may be damaged.
namespace shardmesh {

using Json = nlohmann::json;

/// Throws past 16 levels of nesting, since copying or printing a value recurses.
Json parse_json(std::string_view text);

/// A whole number that is not negative.
Index count_from(const Json& value);

/// A valid shape.
Shape shape_from(const Json& value);

/// Runs `action`, and puts `context` before the message of any Error or JSON fault in it.
template <class Action>
auto explaining(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw Error(context +
                ": malformed JSON:" + std::string(message.substr(message.find(']') + 1, 200)));
  } catch (const Error& error) {
    throw Error(context + ": " + error.what());
  }
}

}  // namespace shardmesh
