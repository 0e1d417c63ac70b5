// Finding the values that fast kernels pass over, and putting them right afterwards.
#pragma once

#include <cstdint>

#include "dnn/core/dtype.h"
#include "dnn/cpu/pooling/tiles.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cpu::pooling {

struct Pointers;

constexpr std::int64_t infinity_bits(DType dtype) {
  if (dtype == DType::kF16) return 0x7c00;
  if (dtype == DType::kBF16) return 0x7f80;
  return dtype == DType::kF32 ? 0x7f80'0000 : 0x7ff0'0000'0000'0000;
}

// Whether any of these floats, without its sign, has at least these bits.
bool has_magnitude_from(std::int64_t bits, DType dtype, const void* values, std::int64_t count);

// For max pooling with indices: makes each NaN of these planes, in turn, the result of every window
// that holds it.
void place_nans(const Pooling& pooling, const Pointers& data, Range planes);

}  // namespace opsel::dnn::cpu::pooling
