#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace shardmesh {

/// Every size, index and stride.
using Index = std::int64_t;

/// The upper half of an f32. Conversion rounds to nearest even and keeps NaN.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(round(std::bit_cast<std::uint32_t>(value))) {}
  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t round(std::uint32_t word) {
    const bool nan = (word & 0x7FFFFFFF) > 0x7F800000;
    return static_cast<std::uint16_t>((nan ? word | 0x400000 : word + 0x7FFF + (word >> 16 & 1)) >>
                                      16);
  }
};

/// Element types. `u8` is for masks and raw bytes.
enum class DType : std::uint8_t { f64, f32, bf16, i64, i32, u8 };

/// Bytes in one element.
constexpr Index size_of(DType dtype) {
  constexpr Index sizes[] = {8, 4, 2, 8, 4, 1};
  return sizes[static_cast<int>(dtype)];
}

/// True for f64, f32 and bf16.
constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16; }

/// The type in which sums of `dtype` are kept: f32 for bf16, otherwise the type itself.
constexpr DType accumulator_of(DType dtype) { return dtype == DType::bf16 ? DType::f32 : dtype; }

/// The enumerator's name, such as "f32".
std::string_view to_string(DType dtype);

/// The inverse of `to_string`. Throws on any other name.
DType parse_dtype(std::string_view name);

/// The DType of a C++ element type, const or not.
template <class Element>
inline constexpr DType dtype_of = [] {
  using T = std::remove_cv_t<Element>;
  if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::i64;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::i32;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t> || std::is_same_v<T, std::byte>,
                  "not an element type of shardmesh");
    return DType::u8;
  }
}();

/// Calls `function` with a value of the C++ type that `dtype` stands for.
template <class Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::f64: return function(double{});
    case DType::f32: return function(float{});
    case DType::bf16: return function(BFloat16{});
    case DType::i64: return function(std::int64_t{});
    case DType::i32: return function(std::int32_t{});
    case DType::u8: break;
  }
  return function(std::uint8_t{});
}

}  // namespace shardmesh
