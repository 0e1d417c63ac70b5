// Algorithms that run their operator on converted copies of some operands. Every operator can list
// them, on every device.
#pragma once

#include "dnn/core/algorithm.h"

namespace opsel::dnn {

// Widens half-precision operands, runs the Float32 sub-operator, and narrows outputs once.
const Algorithm& bf16_via_f32();
const Algorithm& f16_via_f32();
// Replaces the operands that their operator calls awkward with row-major copies.
const Algorithm& dense_copy();

}  // namespace opsel::dnn
