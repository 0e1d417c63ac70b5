#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace opsel::dnn {

// Numbered as opsel_dtype is.
enum class DType : std::uint8_t {
  kF32,
  kBF16,
  kF16,
  kF64,
  kI8,
  kU8,
  kI16,
  kI32,
  kI64,
  kBool,
  kC64,
  kC128
};

inline constexpr std::array<std::string_view, 12> kDTypeNames = {
    "f32", "bf16", "f16", "f64", "i8", "u8", "i16", "i32", "i64", "bool", "c64", "c128"};

constexpr std::string_view name_of(DType dtype) {
  return kDTypeNames[static_cast<std::size_t>(dtype)];
}
inline void append(std::string& text, DType dtype) { text += name_of(dtype); }

constexpr std::int64_t size_of(DType dtype) {
  // A hex digit for each type, the first type's last: log2 of its size.
  return std::int64_t{1} << (0x4303'2100'3112 >> (4 * static_cast<int>(dtype)) & 0xf);
}

constexpr bool is_half(DType dtype) { return dtype == DType::kBF16 || dtype == DType::kF16; }
constexpr bool is_float(DType dtype) { return dtype <= DType::kF64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::kC64; }
// Includes bool.
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && !is_complex(dtype); }
// The types that are computed in f32.
constexpr bool is_f32_or_half(DType dtype) { return dtype <= DType::kF16; }

// The largest relative error of rounding to this type; 0 for integers.
constexpr double unit_roundoff(DType dtype) {
  if (dtype == DType::kBF16) return 0x1p-8;
  if (dtype == DType::kF16) return 0x1p-11;
  if (dtype == DType::kF32 || dtype == DType::kC64) return 0x1p-24;
  return is_integer(dtype) ? 0 : 0x1p-53;
}

}  // namespace opsel::dnn
