#include "dnn/cpu/matmul/activation_kernel.h"

#include <numbers>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/activation_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

HWY_INLINE V all(double value) { return hn::Set(D(), static_cast<float>(value)); }

// Polynomials are summed in pairs of terms, since their latency bounds these loops.
HWY_INLINE V line(V x, double constant, double slope) {
  return hn::MulAdd(x, all(slope), all(constant));
}

// For x up to 128, within 1e-7. It reaches zero and infinity, and gives any value for NaN.
HWY_INLINE V power_of_two(V x) {
  x = hn::Max(x, all(-127));
  // The sum rounds x to an integer, which lands in the low bits with the exponent's bias.
  const V rounder = all(0x1.8p23 + 127);
  const V biased = hn::Add(x, rounder);
  const V r = hn::Sub(x, hn::Sub(biased, rounder));
  const V square = hn::Mul(r, r);
  const V high =
      hn::MulAdd(square, line(r, 0.00967151798, 0.00132647423), line(r, 0.24022242, 0.0555073376));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), biased));
  return hn::Mul(hn::MulAdd(square, high, line(r, 1, 0.693146978)), hn::BitCast(D(), exponent));
}

// For gelu, the logarithm of the normal distribution's tail: this minimax fit gives the tail within
// 3e-8. The others are x / (1 + 2^exponent).
template <Activation kActivation>
HWY_INLINE V exponent(V x) {
  if constexpr (kActivation == Activation::kGelu) {
    const V t = hn::Min(hn::Abs(x), all(16));
    const V square = hn::Mul(t, t);
    const V low =
        hn::MulAdd(square, line(t, -0.459188052, -0.0525754006), line(t, -1, -1.15110685));
    const V top = hn::MulAdd(square, all(-1.46727486e-6), line(t, -1.24775601e-4, 2.47077484e-5));
    const V high = hn::MulAdd(square, top, line(t, 0.0072042532, -2.65016114e-4));
    return hn::MulAdd(hn::Mul(square, square), high, low);
  } else {
    constexpr double kScale = -std::numbers::log2e;
    const V slope = kActivation == Activation::kSilu
                        ? all(kScale)
                        : line(hn::Mul(x, x), kScale * kGeluLinear, kScale * kGeluCubic);
    return hn::Min(hn::Mul(x, slope), all(128));
  }
}

template <Activation kActivation>
void activate_f32(std::byte* values, std::int64_t count) {
  auto* place = reinterpret_cast<float*>(values);
  // Each vector's exponent is worked out a turn early, so that two short chains overlap.
  V x = hn::LoadU(D(), place);
  V y = exponent<kActivation>(x);
  for (; count > 0; count -= kLanes<D>, place += kLanes<D>) {
    const V power = power_of_two(y);
    const V activated = kActivation == Activation::kGelu
                            ? hn::Mul(x, hn::IfNegativeThenElse(x, power, hn::Sub(all(1), power)))
                            : hn::Div(x, hn::Add(all(1), power));
    x = hn::LoadU(D(), place + kLanes<D>);
    y = exponent<kActivation>(x);
    hn::StoreU(activated, D(), place);
  }
}

template <Activation kActivation>
void activate_f64(std::byte* values, std::int64_t count) {
  for (double& value : std::span(reinterpret_cast<double*>(values), count)) {
    value = activate(kActivation, value);
  }
}

}  // namespace

ActivationKernel select_activation(Activation activation, DType dtype) {
  using enum Activation;
  const bool is_f64 = dtype == DType::kF64;
  switch (activation) {
    case kGelu:
      return is_f64 ? activate_f64<kGelu> : activate_f32<kGelu>;
    case kGeluTanh:
      return is_f64 ? activate_f64<kGeluTanh> : activate_f32<kGeluTanh>;
    case kSilu:
      return is_f64 ? activate_f64<kSilu> : activate_f32<kSilu>;
    default:
      return nullptr;
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

ActivationKernel activation_kernel(Isa isa, Activation activation, DType dtype) {
  return OPSEL_FOR_ISA(isa, select_activation)(activation, dtype);
}

}  // namespace opsel::dnn::cpu
#endif
