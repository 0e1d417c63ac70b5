#pragma once

#include <cstdint>

#include "dnn/core/operator.h"
#include "dnn/ops/matmul/product.h"

namespace opsel::dnn {

// out[ptr[g]:ptr[g + 1]] = x[ptr[g]:ptr[g + 1]] @ w[g] + bias[g]
const Operator& segment_matmul_operator();
// out[g] = transpose(x[ptr[g]:ptr[g + 1]]) @ grad[ptr[g]:ptr[g + 1]]
const Operator& segment_matmul_weight_grad_operator();

// Refuses offsets that fall or leave x. They must be in host memory.
void check_segment_offsets(const Problem& problem, Data data);

// Either operator as one product that the offsets cut up: along its rows in the forward operator,
// and along its depth in the gradient.
struct SegmentedProduct : Product {
  static constexpr int kPtr = 1;  // The role and the index of the offsets.

  explicit SegmentedProduct(const Problem& problem);

  // ptr[segment], from host memory.
  std::int64_t boundary(Data data, std::int64_t segment) const {
    const std::int64_t at = segment * ptr_stride;
    return ptr_dtype == DType::kI32 ? static_cast<const std::int32_t*>(data[kPtr])[at]
                                    : static_cast<const std::int64_t*>(data[kPtr])[at];
  }
  // Of the segment that starts at this row of x.
  Offsets offsets(std::int64_t segment, std::int64_t start) const {
    Offsets offsets;
    for (int part = 0; part < kParts; ++part) {
      offsets[part] = segment * segment_strides[part] + start * start_strides[part];
    }
    return offsets;
  }

  bool is_gradient;
  std::int64_t segments;
  DType ptr_dtype;
  std::int64_t ptr_stride;
  Offsets segment_strides{};
  Offsets start_strides{};
};

}  // namespace opsel::dnn
