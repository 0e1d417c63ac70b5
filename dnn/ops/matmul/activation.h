#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "dnn/core/host_device.h"

namespace opsel::dnn {

enum class Activation : std::uint8_t { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// gelu_tanh(x) = x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x))
inline constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class Real>
OPSEL_HOST_DEVICE Real activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2;
    case Activation::kGeluTanh:
      return x / (1 + std::exp(-x * (Real{kGeluLinear} + Real{kGeluCubic} * x * x)));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
  }
  return x;
}

}  // namespace opsel::dnn
