#pragma once

namespace shardmesh {}

namespace lm {

namespace sm = shardmesh;

inline constexpr const char* program_name = "shardmesh-lm";

}  // namespace lm
