#include "io/json_text.hpp"

#include <limits>

#include "core/fail.hpp"
#include "core/json_depth.hpp"

namespace shardmesh {

Json parse_json(std::string_view text) {
  constexpr int deepest = 16;
  if (json_nests_past(text, deepest)) fail("its JSON nests more than {} deep", deepest);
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
