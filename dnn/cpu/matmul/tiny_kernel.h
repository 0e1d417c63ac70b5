// Products whose b fits in registers, with a row in each. Short rows are loaded and stored as whole
// vectors that run over into the next, so nothing needs a mask or a shuffle across blocks.
#pragma once

#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

inline constexpr int kMaxTinyDepth = 8;
// Or the lanes of a vector, if those are fewer.
inline constexpr int kMaxTinyColumns = 8;

inline constexpr int kTinyOverread = kMaxTinyDepth * kMaxTinyColumns;

// `count` products, whose outputs lie end to end. Distances count elements.
struct TinyRun {
  struct Matrices {
    const float* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
    std::int64_t next;
  };

  std::int64_t count;
  std::int64_t rows;
  std::int64_t columns;
  Matrices a;
  Matrices b;  // Each dense, either way round. After the last, kTinyOverread more may be read.
  float* out;
  // The sums can be finished on their way out: times alpha plus a row, padded to a whole vector.
  const float* added = nullptr;  // Null skips alpha too.
  float alpha = 1;
};

using TinyKernel = void (*)(const TinyRun&);

TinyKernel tiny_kernel(Isa isa, std::int64_t depth, std::int64_t columns);

}  // namespace opsel::dnn::cpu
