#include "shardmesh/nn/parallelism.hpp"

#include <algorithm>
#include <charconv>

#include "core/names.hpp"

namespace shardmesh::nn {
namespace {

// Outermost first: later axes talk more, and are kept inside a node.
constexpr std::string_view axis_names[] = {"data", "expert", "x", "y"};

int axis_order(const Axis& axis) { return parse_name<int>("mesh axis", axis_names, axis.name); }

}  // namespace

MeshShape parse_mesh(std::string_view text) {
  std::vector<Axis> axes;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::string_view item = text.substr(begin, text.find(',', begin) - begin);
    const std::size_t equals = std::min(item.find('='), item.size());
    const std::string_view digits = item.substr(std::min(equals + 1, item.size()));
    Axis axis{std::string(item.substr(0, equals))};
    const auto [end, fault] =
        std::from_chars(digits.data(), digits.data() + digits.size(), axis.size);
    if (fault != std::errc() || end != digits.data() + digits.size()) {
      fail("the mesh '{}' should read like data=2,x=2,y=3", text);
    }
    const int order = axis_order(axis);
    axes.insert(std::find_if(axes.begin(), axes.end(),
                             [&](const Axis& other) { return axis_order(other) > order; }),
                axis);
    begin += item.size() + 1;
  }
  return axes;
}

Parallelism::Parallelism(Mesh mesh, bool shard_weights)
    : mesh_(std::move(mesh)), shard_weights_(shard_weights) {
  for (const Axis& axis : mesh_.shape().axes()) axis_order(axis);
}

std::vector<std::string> Parallelism::present(std::initializer_list<std::string> names) const {
  const std::vector<Axis>& axes = mesh_.shape().axes();
  std::vector<std::string> found;
  std::copy_if(names.begin(), names.end(), std::back_inserter(found), [&](const std::string& name) {
    return std::any_of(axes.begin(), axes.end(),
                       [&](const Axis& axis) { return axis.name == name && axis.size > 1; });
  });
  return found;
}

Split Parallelism::features(Index granule) const {
  const Split split(present({"y"}));
  return split.axes.empty() ? split : split.in_granules(granule);
}

Split Parallelism::width() const { return shard_weights_ ? batch() : Split(present({"x"})); }

Split Parallelism::experts(Index count) const {
  std::vector<std::string> axes = present({"expert"});
  Index parts = axes.empty() ? 1 : mesh_.size("expert");
  for (const std::string& axis :
       shard_weights_ ? present({"x", "y", "data"}) : present({"x", "y"})) {
    if (count % (parts * mesh_.size(axis)) != 0) continue;
    parts *= mesh_.size(axis);
    axes.push_back(axis);
  }
  return Split(axes);
}

}  // namespace shardmesh::nn
