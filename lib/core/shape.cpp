#include "shardmesh/core/shape.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/fail.hpp"

namespace shardmesh {

void Dims::refuse_another() { fail("a shape has at most {} dimensions", max_dims); }

void require_valid(const Shape& shape) {
  // Leaves room to multiply by an element size, and to add a few such byte counts.
  Index room = Index{1} << 56;
  for (const Index size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    if (size > 0) room /= size;
    if (room == 0) {
      fail("shape {} cannot fit in memory: it has more than 2^56 elements", to_string(shape));
    }
  }
}

Dims row_major_strides(const Shape& shape) {
  Dims strides = shape;
  Index stride = 1;
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= std::max<Index>(shape[dim], 1);
  }
  return strides;
}

Dims column_major_strides(const Shape& shape) {
  Dims strides;
  Index stride = 1;
  for (const Index size : shape) {
    strides.push_back(stride);
    stride *= std::max<Index>(size, 1);
  }
  return strides;
}

Box intersect(const Box& a, const Box& b) {
  Box common;
  for (int dim = 0; dim < a.shape.size(); ++dim) common.push_back(intersect(a[dim], b[dim]));
  return common;
}

std::string to_string(const Dims& dims) {
  return fmt::format("[{}]", fmt::join(dims.begin(), dims.end(), ", "));
}

std::string bytes_to_string(double bytes) {
  const char* const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < std::size(units); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, units[unit]);
}

}  // namespace shardmesh
