#include "io/json_text.hpp"

#include <limits>

#include "core/fail.hpp"

namespace shardmesh {

Json parse_json(std::string_view text) {
  // Counted before parsing: the parser's own callback takes quadratic time on large objects.
  constexpr int deepest = 16;
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += int{c == '[' || c == '{'} - int{c == ']' || c == '}'};
    if (depth > deepest) fail("its JSON nests more than {} deep", deepest);
  }
  return Json::parse(text);
}

Index count_from(const Json& value) {
  if (!value.is_number_unsigned() ||
      value.get<std::uint64_t>() > std::numeric_limits<Index>::max()) {
    fail("expected a count, but found {:.40}", value.dump());
  }
  return value.get<Index>();
}

Shape shape_from(const Json& value) {
  Shape shape;
  for (const Json& size : value.get_ref<const Json::array_t&>()) shape.push_back(count_from(size));
  require_valid(shape);
  return shape;
}

}  // namespace shardmesh
