#include "shardmesh/core/dtype.hpp"

#include "core/names.hpp"

namespace shardmesh {
namespace {

constexpr std::string_view names[] = {"f64", "f32", "bf16", "i64", "i32", "u8"};

}  // namespace

std::string_view to_string(DType dtype) { return names[static_cast<int>(dtype)]; }

DType parse_dtype(std::string_view name) { return parse_name<DType>("element type", names, name); }

}  // namespace shardmesh
