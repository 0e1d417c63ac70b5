#pragma once

#include <cstdint>

#include "dnn/core/element_type.h"
#include "dnn/cpu/fold/kernels.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {

struct ScanKernels {
  FoldKernels scan;
  // These reach the same states, and write nothing.
  FoldKernels totals;
};

ScanKernels kernels_for(const Scan& scan, Isa isa);

struct AcrossKernel {
  TileKernel kernel;
  std::int64_t lanes;
};

// Whether a strip of many rows of f32 is read as fast as one of a few.
enum class Rows : std::uint8_t { kClose, kFarApart };

// For c64, c128 and the types below. Logarithms take f32 and f64, and extrema no i32.
TileKernel along_kernel(Isa isa, Fold fold, DType type);
AcrossKernel across_kernel(Isa isa, Fold fold, DType type, Rows rows);

template <class Visitor>
auto visit_real_kernel_type(DType type, Visitor visitor) {
  if (type == DType::kI32) return visitor.template operator()<std::int32_t>();
  if (type == DType::kI64) return visitor.template operator()<std::int64_t>();
  if (type == DType::kF64) return visitor.template operator()<double>();
  return visit_f32_or_half(type, visitor);
}

}  // namespace opsel::dnn::cpu
