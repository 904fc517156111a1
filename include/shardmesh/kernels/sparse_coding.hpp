#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shardmesh/kernels/select.hpp"

// The pieces of a sparse block's coding. Each call is for one block, on the calling thread.
// Outputs that are not coded bytes need room for `selection_slack` more elements.
namespace shardmesh::kernels {

/// The bytes that `count` ascending offsets below `size` take. `size` is at most 2^16.
Index offset_bytes(Index count, Index size);

/// Writes the shortest of three forms: 16 bits each; Elias-Fano with 8 low bits; a bitmap.
void encode_offsets(std::span<const std::uint32_t> offsets, Index size, std::byte* coded);

/// The reverse. False if the bytes do not hold just that many offsets, all below `size`.
[[nodiscard]] bool decode_offsets(const std::byte* coded, Index size,
                                  std::span<std::uint32_t> offsets);

/// Writes one bit for each value.
void encode_signs(std::span<const float> values, std::byte* coded);

/// Writes `magnitude`, negated for each bit that is set.
void decode_signs(const std::byte* coded, float magnitude, std::span<float> values);

/// Copies those of `count` picks that have `magnitude` to `matching`, and the rest to `others`.
/// Returns how many match.
Index split_by_magnitude(Picks picks, Index count, float magnitude, Picks matching, Picks others);

}  // namespace shardmesh::kernels
