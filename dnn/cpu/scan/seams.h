#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/dtype.h"

namespace opsel::dnn::cpu {

// A part of a line of running sums, which was scanned from a total that was summed in another
// order.
struct SummedPart {
  std::byte* out;
  std::int64_t step;
  std::int64_t length;
  // The sum that it started from, and the one that it reached.
  double start;
  double end;
};

// Makes the part continue from `previous`, where the part before it really ended, so that sums stay
// monotone and flat across the seam. Returns where this part ends now.
double close_seam(DType dtype, double previous, const SummedPart& part);

}  // namespace opsel::dnn::cpu
