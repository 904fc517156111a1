#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shardmesh/tensor/tensor.hpp"

namespace testing {

using shardmesh::Index;
using Tensors = std::vector<shardmesh::Tensor>;

/// A whole tensor, for references.
struct Array {
  shardmesh::Shape shape;
  std::vector<double> values;

  template <class... Indices>
  double operator()(Indices... indices) const {
    Index at = 0;
    int dim = 0;
    ((at = at * shape[dim++] + static_cast<Index>(indices)), ...);
    return values.at(at);
  }
};
using Arrays = std::vector<Array>;

struct Operand {
  shardmesh::Shape shape;
  double low = -2, high = 2;
  bool integers = false;  ///< From `low` up to, but not including, `high`.
};

/// One use of an operation, which every check runs.
struct Row {
  std::string name;
  std::vector<Operand> operands;
  std::function<shardmesh::Tensor(const Tensors&)> operation;
  shardmesh::Shape shape;
  /// One element of the result, straight from the definition. Without it, one rank is the
  /// reference.
  std::function<double(const Arrays&, const shardmesh::Dims&)> element;
};

std::vector<Row> tensor_rows();
std::vector<Row> layer_rows();

/// The sum of `term(0)` to `term(count - 1)`.
template <class Term>
double total(Index count, const Term& term) {
  double sum = 0;
  for (Index index = 0; index < count; ++index) sum += term(index);
  return sum;
}

}  // namespace testing

// A row's two functions: of the tensors `t`, and of the arrays `a` and the result's index `i`.
#define OPERATION(...) [](const testing::Tensors& t) -> shardmesh::Tensor { return __VA_ARGS__; }
#define ELEMENT(...)                                                                  \
  [](const testing::Arrays& a, [[maybe_unused]] const shardmesh::Dims& i) -> double { \
    return __VA_ARGS__;                                                               \
  }
#define SUM(index, count, ...) \
  testing::total(count, [&](testing::Index index) { return __VA_ARGS__; })
