#pragma once

#include <memory>

#include "shardmesh/sparse/method.hpp"

namespace shardmesh::detail {

std::shared_ptr<const Compressor> make_unbiased(const Unbiased& method);
std::shared_ptr<const Compressor> make_top_k(const TopK& method);

}  // namespace shardmesh::detail
