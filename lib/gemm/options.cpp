#include "shardmesh/gemm/options.hpp"

#include "core/names.hpp"

namespace shardmesh {
namespace {

constexpr std::string_view algorithms[] = {"auto",   "meshslice",  "summa",
                                           "cannon", "collective", "wang"};
constexpr std::string_view dataflows[] = {"output", "left", "right"};

}  // namespace

std::string_view to_string(Algorithm algorithm) { return algorithms[static_cast<int>(algorithm)]; }

std::string_view to_string(Dataflow dataflow) { return dataflows[static_cast<int>(dataflow)]; }

Algorithm parse_algorithm(std::string_view name) {
  return parse_name<Algorithm>("algorithm", algorithms, name);
}

Dataflow parse_dataflow(std::string_view name) {
  return parse_name<Dataflow>("dataflow", dataflows, name);
}

}  // namespace shardmesh
