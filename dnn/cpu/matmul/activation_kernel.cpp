#include "dnn/cpu/matmul/activation_kernel.h"

#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/activation_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/vector_math-inl.h"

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

using Wide = hn::ScalableTag<double>;
using WideV = hn::Vec<Wide>;

// The normal distribution's tail beyond t, which is not negative. It is exp(-t^2 / 2) / (t + 5)
// times a polynomial in (t - 5) / (t + 5), whose Chebyshev fit is within 2e-17.
HWY_INLINE WideV normal_tail(WideV t) {
  static constexpr std::array kFromHighest = {
      2.224938767716443e-09,  7.630410417873182e-09,   -1.0618274174239376e-08,
      -6.667529339227571e-08, 4.375841598285575e-08,   4.3443907263764586e-07,
      -3.374965203524632e-07, -2.7703209441469523e-06, 3.981182741532577e-06,
      1.668170360977268e-05,  -4.9762853165030135e-05, -5.937586616736071e-05,
      0.000544899062695852,   -0.0007978693748911934,  -0.002993376769094473,
      0.020795066797569855,   -0.06911863870647982,    0.1650203661705007,
      -0.3135331566712971,    0.49530561596997413,     -0.6653825028900567,
      0.769193049750063};
  const Wide d;
  t = hn::Min(t, hn::Set(d, 39));  // The tail is zero by then.
  const WideV inverse = hn::Div(hn::Set(d, 1), hn::Add(t, hn::Set(d, 5)));
  const WideV y = hn::Mul(hn::Sub(t, hn::Set(d, 5)), inverse);
  const WideV square = hn::Mul(y, y);
  WideV sum = hn::Zero(d);
#pragma GCC unroll 11
  for (std::size_t i = 0; i < kFromHighest.size(); i += 2) {
    sum = hn::MulAdd(sum, square,
                     hn::MulAdd(y, hn::Set(d, kFromHighest[i]), hn::Set(d, kFromHighest[i + 1])));
  }
  return hn::Mul(hn::Mul(sum, inverse), hn::Exp(d, hn::Mul(hn::Mul(t, t), hn::Set(d, -0.5))));
}

// Each is x times a distribution function that is symmetric, so only its lower tail is needed.
template <Activation kActivation>
void activate_f64(std::byte* values, std::int64_t count) {
  const Wide d;
  const WideV one = hn::Set(d, 1);
  auto* place = reinterpret_cast<double*>(values);
  for (; count > 0; count -= kLanes<Wide>, place += kLanes<Wide>) {
    const WideV x = hn::LoadU(d, place);
    WideV t = hn::Abs(x);
    WideV tail;
    if constexpr (kActivation == Activation::kGelu) {
      tail = normal_tail(t);
    } else {
      if constexpr (kActivation == Activation::kGeluTanh) {
        t = hn::Mul(t, hn::MulAdd(hn::Mul(t, t), hn::Set(d, kGeluCubic), hn::Set(d, kGeluLinear)));
      }
      const WideV power = hn::Exp(d, hn::Neg(t));
      tail = hn::Div(power, hn::Add(one, power));
    }
    hn::StoreU(hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(one, tail))), d, place);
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
