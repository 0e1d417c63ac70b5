#include "dnn/core/scalar.h"

#include <cmath>
#include <type_traits>

#include "dnn/core/element_type.h"

namespace opsel::dnn {

Scalar load(DType dtype, const void* data, std::int64_t offset) {
  return visit_dtype(dtype, [&]<class T>() -> Scalar {
    if constexpr (std::is_same_v<T, bool>) {
      return std::int64_t{static_cast<const std::uint8_t*>(data)[offset] != 0};
    } else if constexpr (std::is_integral_v<T>) {
      return std::int64_t{static_cast<const T*>(data)[offset]};
    } else if constexpr (kIsComplex<T>) {
      return std::complex<double>(static_cast<const T*>(data)[offset]);
    } else {
      return hwy::ConvertScalarTo<double>(static_cast<const T*>(data)[offset]);
    }
  });
}

void store(DType dtype, void* data, std::int64_t offset, const Scalar& value) {
  visit_dtype(dtype, [&]<class T> {
    T& element = static_cast<T*>(data)[offset];
    if constexpr (std::is_same_v<T, bool>) {
      element = to_complex(value) != 0.0;
    } else if constexpr (std::is_integral_v<T>) {
      element = static_cast<T>(to_integer(value));
    } else if constexpr (kIsComplex<T>) {
      element = T(to_complex(value));
    } else {
      element = hwy::ConvertScalarTo<T>(to_real(value));
    }
  });
}

std::complex<double> to_complex(const Scalar& value) {
  if (const auto* complex = std::get_if<std::complex<double>>(&value)) return *complex;
  return to_real(value);
}

double to_real(const Scalar& value) {
  return std::visit([](auto number) { return static_cast<double>(std::real(number)); }, value);
}

std::int64_t to_integer(const Scalar& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  const double real = to_real(value);
  return std::abs(real) < 0x1p63 ? std::llrint(real) : 0;
}

}  // namespace opsel::dnn
