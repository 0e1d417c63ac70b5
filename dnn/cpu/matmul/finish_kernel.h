#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// out = alpha * a_scale * b_scale * sums + beta * bias over one rectangle, with relu if asked for.
struct Finish {
  // Strides count bytes.
  struct Matrix {
    std::byte* at(std::int64_t row, std::int64_t column) const {
      return data + row * row_stride + column * column_stride;
    }

    std::byte* data;  // Null if it is not read.
    std::int64_t row_stride;
    std::int64_t column_stride;
  };

  Matrix sums;  // Its rows are contiguous, and a vector past the end of each may be read.
  Matrix out;   // Its rows are contiguous.
  Matrix bias;
  Matrix a_scale;
  Matrix b_scale;
  std::int64_t rows;
  std::int64_t columns;
  double alpha;
  double beta;
  DType bias_type;
  bool has_relu;
};

using FinishKernel = void (*)(const Finish&);

FinishKernel finish_kernel(Isa isa, DType sum, DType out);
// Writes just beta * bias for one row, or zeros, as f32 padded to whole vectors.
FinishKernel added_row_kernel(Isa isa);

}  // namespace opsel::dnn::cpu
