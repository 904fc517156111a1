#include "support/compare.hpp"

#include <cmath>
#include <limits>

namespace testing {
namespace {

namespace sm = shardmesh;

sm::Index offset_of(const sm::ConstView& view, sm::Index position) {
  sm::Index offset = 0;
  for (int dim = view.shape.size() - 1; dim >= 0; --dim) {
    offset += position % view.shape[dim] * view.strides[dim];
    position /= view.shape[dim];
  }
  return offset;
}

}  // namespace

std::vector<double> values_of(const sm::ConstView& view) {
  std::vector<double> values(view.size());
  sm::with_element_type(view.dtype, [&]<class T>(T) {
    const auto* elements = reinterpret_cast<const T*>(view.data);
    for (sm::Index i = 0; i < std::ssize(values); ++i) values[i] = elements[offset_of(view, i)];
  });
  return values;
}

void assign(const sm::View& view, std::span<const double> values) {
  sm::with_element_type(view.dtype, [&]<class T>(T) {
    auto* elements = reinterpret_cast<T*>(view.data);
    for (sm::Index i = 0; i < std::ssize(values); ++i) {
      elements[offset_of(view, i)] = static_cast<T>(values[i]);
    }
  });
}

double max_difference(std::span<const double> actual, std::span<const double> expected) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return infinity;
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    const double difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference)) return infinity;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace testing
