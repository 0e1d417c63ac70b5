// The C++ type of each dtype, on the host.
#pragma once

#include <hwy/base.h>

#include <complex>
#include <cstdint>

#include "dnn/core/dtype.h"

namespace opsel::dnn {

using BF16 = hwy::bfloat16_t;
using F16 = hwy::float16_t;

// Each of these calls `visitor.template operator()<T>()`: pass a `[&]<class T> {...}` lambda.
template <class Visitor>
decltype(auto) visit_f32_or_half(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kBF16) return visitor.template operator()<BF16>();
  if (dtype == DType::kF16) return visitor.template operator()<F16>();
  return visitor.template operator()<float>();
}

template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kF64:
      return visitor.template operator()<double>();
    case DType::kI8:
      return visitor.template operator()<std::int8_t>();
    case DType::kU8:
      return visitor.template operator()<std::uint8_t>();
    case DType::kI16:
      return visitor.template operator()<std::int16_t>();
    case DType::kI32:
      return visitor.template operator()<std::int32_t>();
    case DType::kI64:
      return visitor.template operator()<std::int64_t>();
    case DType::kBool:
      return visitor.template operator()<bool>();
    case DType::kC64:
      return visitor.template operator()<std::complex<float>>();
    case DType::kC128:
      return visitor.template operator()<std::complex<double>>();
    default:
      return visit_f32_or_half(dtype, visitor);
  }
}

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

}  // namespace opsel::dnn
