#pragma once

#include <cstdint>

#include "dnn/core/operator.h"
#include "dnn/ops/pooling/window.h"

namespace opsel::dnn {

const Operator& max_pool_operator();
const Operator& avg_pool_operator();
const Operator& adaptive_max_pool_operator();
const Operator& adaptive_avg_pool_operator();
const Operator& max_pool_backward_operator();
const Operator& avg_pool_backward_operator();
const Operator& adaptive_avg_pool_backward_operator();

// A problem of any of these operators, as a plain value that a kernel can take.
struct Pooling {
  struct Tensor : PoolStrides {
    int operand = -1;  // Absent.
  };

  explicit Pooling(const Problem& problem);

  OPSEL_HOST_DEVICE bool has_indices() const { return indices.operand >= 0; }
  OPSEL_HOST_DEVICE std::int64_t planes() const { return batch * channels; }

  bool is_max = false;
  bool is_backward = false;
  DType dtype = DType::kF32;
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  // For max_pool_backward, which has no window, only the axes' sizes mean something.
  Window window;
  Tensor image;   // `x`, or a backward pass's `out`.
  Tensor pooled;  // `out`, or a backward pass's `grad`.
  Tensor indices;
};

}  // namespace opsel::dnn
