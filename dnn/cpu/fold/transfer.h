#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/cpu/copy_kernel.h"

namespace opsel::dnn::cpu {

// Strides count elements.
struct StridedMatrix {
  void* data;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;
};

// Moves matrices between an operand and the type and layout that a kernel takes. Either the types
// are equal, or one is f32 and the other a half, or one is the exact type for the other.
class Transfer {
 public:
  Transfer(Isa isa, DType from, DType to);

  // One of the two has contiguous rows.
  void operator()(StridedMatrix from, StridedMatrix to, std::int64_t rows,
                  std::int64_t columns) const;

 private:
  std::int64_t from_size_;
  std::int64_t to_size_;
  // These two keep the type, and take any strides.
  CopyKernel copy_from_;
  CopyKernel copy_to_;
  // For contiguous rows. Null when the types are equal.
  CopyKernel convert_;
};

// For contiguous rows of different types.
CopyKernel convert_kernel(Isa isa, DType from, DType to);

}  // namespace opsel::dnn::cpu
