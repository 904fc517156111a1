#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardmesh/tensor/distribution.hpp"

namespace shardmesh {

/// When a pending sum can pass through an operation.
enum class Linearity : std::uint8_t {
  none,
  each,     ///< If one operand has it, and the others are whole along its axis: as in a product.
  together  ///< If all operands have it: as in an addition.
};

/// How an operation may be divided among ranks.
struct Rule {
  std::string name;
  /// As for einsum, such as "bm,mh->bh", with commas between several results. A letter is a factor,
  /// split alike wherever it stands. A result that lacks a split factor is a pending sum. '_' is a
  /// dimension that is never split; in a result its size is 1 unless `result_shape` is given.
  std::string signature;
  /// Factors that are never split.
  std::string whole;
  /// Factors that a result lacks, and that the operation itself combines across ranks.
  std::string combined;
  /// Factors whose sizes are multiples of a common one, and are cut at the same fractions.
  std::string scaled;
  /// Factors whose sizes differ, and that only share their axes.
  std::string loose;
  Linearity linearity = Linearity::none;
  /// Only this many of the first operands may carry a pending sum.
  int linear_operands = std::numeric_limits<int>::max();
  /// The shape of the first result, where the factors do not give it.
  std::optional<Shape> result_shape;

  friend bool operator==(const Rule&, const Rule&) = default;
};

/// Distributions in which each rank can work on its own tiles.
struct OperationPlan {
  std::vector<Distribution> inputs;
  std::vector<Distribution> results;
  /// How each input's gradient comes out, from results' gradients that have no pending sum.
  std::vector<Distribution> gradients;
};

/// The plan that moves least; one that moves no operand wins whatever sums it leaves pending. A
/// pure function, which needs no MPI. Throws if the signature is malformed or the shapes do not fit
/// it.
OperationPlan plan_operation(const Rule& rule, std::span<const Distribution> operands);

/// The first `count` of "abcdefgh", for the signature of an operation on any number of dimensions.
inline std::string dim_letters(int count) { return {"abcdefgh", static_cast<std::size_t>(count)}; }

}  // namespace shardmesh
