#pragma once

#include <fmt/format.h>

#include <span>
#include <string>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardmesh {

inline constexpr std::size_t checksum_digits = 16;

/// XXH3's 64 bits, in hexadecimal.
template <class Byte>
std::string checksum_of(std::span<Byte> bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size_bytes()));
}

}  // namespace shardmesh
