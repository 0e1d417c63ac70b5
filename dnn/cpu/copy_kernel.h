#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// Strides count bytes, and need not be multiples of the element's size.
struct MatrixCopy {
  const std::byte* from;
  std::int64_t from_row_stride;
  std::int64_t from_column_stride;
  std::byte* to;
  std::int64_t to_row_stride;
  std::int64_t to_column_stride;
  std::int64_t rows;
  std::int64_t columns;
};

using CopyKernel = void (*)(const MatrixCopy&);

// The types are equal, f32 and a half type, or u8 or i16 to i32. It is quick when the target's rows
// are contiguous, and the source's rows or columns.
CopyKernel copy_kernel(Isa isa, DType from, DType to);

}  // namespace opsel::dnn::cpu
