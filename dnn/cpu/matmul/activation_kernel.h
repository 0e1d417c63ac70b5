#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/ops/matmul/activation.h"

namespace opsel::dnn::cpu {

// Activates `count` values in place. Two vectors of padding must follow them.
using ActivationKernel = void (*)(std::byte* values, std::int64_t count);

// For f32 or f64. Null for relu and for none, which are too cheap for a pass of their own.
ActivationKernel activation_kernel(Isa isa, Activation activation, DType dtype);

}  // namespace opsel::dnn::cpu
