#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// The dot product of each row of a with each column of b, both contiguous. Strides count bytes.
// The sums must have room for a multiple of 16 rows and columns. Short rows may lie end to end,
// since whatever is written past one is overwritten by the next.
struct Dots {
  const std::byte* a;
  std::int64_t a_stride;
  const std::byte* b;
  std::int64_t b_stride;
  std::byte* sums;
  std::int64_t sums_stride;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

using DotKernel = void (*)(const Dots&);

DotKernel dot_kernel(Isa isa, DType a, DType b);

}  // namespace opsel::dnn::cpu
