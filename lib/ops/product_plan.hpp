#pragma once

#include <optional>
#include <string>

#include "shardmesh/ops/rule.hpp"
#include "tensor/axis_set.hpp"

namespace shardmesh {

/// A product of two tensors, in which each letter stands in two or three of the terms.
struct Product {
  std::string a, b, c;
  std::optional<Layout> layout;
  /// Runs as one GeMM over the whole mesh, which the caller's options for it are meant for.
  bool whole_mesh = false;

  friend bool operator==(const Product&, const Product&) = default;
};

struct ProductPlan {
  OperationPlan plan;
  AxisSet plane = 0;  ///< As in a Contraction.
};

/// `operands` are the two factors, and perhaps a bias along the result's last dimension. The result
/// may still have to be brought to the product's `layout`. Throws if the shapes do not fit.
ProductPlan plan_product(const Product& product, std::span<const Distribution> operands);

}  // namespace shardmesh
