#include "moe/checks.hpp"

#include <vector>

#include "core/fail.hpp"
#include "shardmesh/comm/agree.hpp"
#include "shardmesh/comm/collectives.hpp"

namespace shardmesh::moe::detail {

void check_together(const Group& group, std::string_view operation,
                    std::initializer_list<Common> common, FunctionRef<void()> check) {
  std::vector<Index> largest;
  for (const Common& number : common) largest.insert(largest.end(), {number.value, ~number.value});
  largest.push_back(0);
  try {
    check();
  } catch (const Error&) {
    largest.back() = 1;
  }
  all_reduce(group, std::span(largest), Combine::max);
  if (largest.back() != 0) agree(group, check);
  const Index* bounds = largest.data();
  for (const Common& number : common) {
    if (bounds[0] != ~bounds[1]) fail("{}: the ranks differ in {}", operation, number.name);
    bounds += 2;
  }
}

void require_floats(std::string_view operation, std::string_view name, const ConstView& view,
                    const Shape& shape) {
  require_valid(view.shape);
  if (view.shape != shape) {
    fail("{}: the shape of {} is {}, but must be {}", operation, name, to_string(view.shape),
         to_string(shape));
  }
  if (!is_floating(view.dtype)) {
    fail("{}: the type of {} is {}, but must be floating-point", operation, name,
         to_string(view.dtype));
  }
}

}  // namespace shardmesh::moe::detail
