// One element of any type at a time: slow, for references and checks.
#pragma once

#include <complex>
#include <cstdint>
#include <variant>

#include "dnn/core/dtype.h"

namespace opsel::dnn {

using Scalar = std::variant<double, std::int64_t, std::complex<double>>;

// Offsets count elements.
Scalar load(DType dtype, const void* data, std::int64_t offset);
// Rounds once, to nearest even. Integers wrap.
void store(DType dtype, void* data, std::int64_t offset, const Scalar& value);

double to_real(const Scalar& value);
// Rounds a real to nearest even, and gives 0 for one that is out of range.
std::int64_t to_integer(const Scalar& value);
std::complex<double> to_complex(const Scalar& value);

inline double load_real(DType dtype, const void* data, std::int64_t offset) {
  return to_real(load(dtype, data, offset));
}
inline std::int64_t load_integer(DType dtype, const void* data, std::int64_t offset) {
  return to_integer(load(dtype, data, offset));
}

}  // namespace opsel::dnn
