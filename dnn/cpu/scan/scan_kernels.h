#pragma once

#include <optional>

#include "dnn/cpu/fold/kernels.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {

struct ScanKernels {
  FoldKernels scan;
  // These reach the same states, and write nothing.
  FoldKernels totals;
};

// Nothing, for complex results other than sums.
std::optional<ScanKernels> vector_kernels(const Scan& scan, Isa isa);

}  // namespace opsel::dnn::cpu
