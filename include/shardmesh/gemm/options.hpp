#pragma once

#include <optional>
#include <string_view>

#include "shardmesh/core/dtype.hpp"

namespace shardmesh {

enum class Algorithm : std::uint8_t {
  automatic,   ///< Whichever of the others the cost model finds fastest. Its name is "auto".
  meshslice,   ///< Interleaved slices, with both mesh axes overlapped with arithmetic.
  summa,       ///< Panels, each passed round a ring from its owner.
  cannon,      ///< A skew, then shifts between neighbours. Square meshes only.
  collective,  ///< Gather everything, multiply, scatter: no slices and no overlap.
  wang,        ///< One matrix moves in overlapped shifts, the other in one exposed collective.
};

/// Which matrix of C = A B stays where it is. The names are "output", "left" and "right".
enum class Dataflow : std::uint8_t { output_stationary, left_stationary, right_stationary };

std::string_view to_string(Algorithm algorithm);
std::string_view to_string(Dataflow dataflow);
/// The inverses of `to_string`. They throw on any other name.
Algorithm parse_algorithm(std::string_view name);
Dataflow parse_dataflow(std::string_view name);

/// What is not set here, the cost model chooses.
struct GemmOptions {
  Algorithm algorithm = Algorithm::automatic;
  std::optional<Dataflow> dataflow;
  bool transpose_a = false;
  bool transpose_b = false;
  /// MeshSlice's slices, or SUMMA's panels; up to 65,536.
  Index slices = 0;
  /// MeshSlice's block: index x lies in slice (x / block) mod slices. By default as long as lets
  /// every rank take part in every slice.
  Index block = 0;
  /// The most memory that a rank may take beyond its tiles. By default, for auto, MeshSlice and
  /// SUMMA, half of the three tiles plus 32 MB.
  Index workspace_bytes = 0;
  /// What A and B are rounded to, before they travel; by default the wider of their types. Sums
  /// are kept, and travel, in f32 or f64.
  std::optional<DType> precision;

  friend bool operator==(const GemmOptions&, const GemmOptions&) = default;
};

}  // namespace shardmesh
