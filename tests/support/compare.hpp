#pragma once

#include <span>
#include <vector>

#include "shardmesh/core/view.hpp"

namespace testing {

/// The elements of a view, in row-major order.
std::vector<double> values_of(const shardmesh::ConstView& view);

/// Writes `values`, given in row-major order, to a view.
void assign(const shardmesh::View& view, std::span<const double> values);

/// The largest absolute difference. It is infinite if the lengths differ or either side holds a
/// NaN, so that no tolerance accepts those.
double max_difference(std::span<const double> actual, std::span<const double> expected);

}  // namespace testing
