// Functions of vectors that say what they give over the whole range, where Highway's own do not.
#if defined(OPSEL_DNN_CPU_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_VECTOR_MATH_INL_H_
#undef OPSEL_DNN_CPU_VECTOR_MATH_INL_H_
#else
#define OPSEL_DNN_CPU_VECTOR_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// The next two take half the operations of Highway's in f32, by leaving out the ends of the range.

// For x up to 88. Anything below -87, and NaN, gives about 1e-38 (in f64, zero).
template <class D>
HWY_INLINE hn::Vec<D> exp_bounded(D d, hn::Vec<D> x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::Exp(d, x);
  } else {
    const hn::RebindToSigned<D> di;
    const auto at = [d](float value) HWY_ATTR { return hn::Set(d, value); };
    // Given a NaN, x86 takes the second operand.
    x = HWY_ARCH_X86 ? hn::Max(x, at(-87)) : hn::IfThenElse(hn::Gt(x, at(-87)), x, at(-87));
    // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits.
    const auto biased = hn::MulAdd(x, at(1.442695F), at(0x1.8p23F));
    const auto power = hn::Sub(biased, at(0x1.8p23F));
    // A fused product is exact, and f32 happens to hold the logarithm of 2 to within 2e-9.
    const auto r = HWY_NATIVE_FMA ? hn::MulAdd(power, at(-0.6931472F), x)
                                  : hn::MulAdd(power, at(2.1219444e-4F),
                                               hn::MulAdd(power, at(-0.693359375F), x));
    const auto square = hn::Mul(r, r);
    const auto high =
        hn::MulAdd(square, at(0.0013814602F), hn::MulAdd(r, at(0.008368716F), at(0.04166839F)));
    const auto tail = hn::MulAdd(square, high, hn::MulAdd(r, at(0.16666521F), at(0.49999994F)));
    const auto unscaled = hn::MulAdd(square, tail, hn::Add(r, at(1)));
    return hn::BitCast(
        d, hn::Add(hn::BitCast(di, unscaled), hn::ShiftLeft<23>(hn::BitCast(di, biased))));
  }
}

// For positive normal x. Anything else gives some finite number.
template <class D>
HWY_INLINE hn::Vec<D> log_bounded(D d, hn::Vec<D> x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::Log(d, x);
  } else {
    const hn::RebindToSigned<D> di;
    const auto at = [d](float value) HWY_ATTR { return hn::Set(d, value); };
    // x = 2^power * (1 + f), with 1 + f between the square roots of 1/2 and 2.
    const auto bits = hn::BitCast(di, x);
    const auto power = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, at(0.70710677F))));
    const auto f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(power))), at(1));
    const auto square = hn::Mul(f, f);
    auto tail =
        hn::MulAdd(square, at(-0.10034617F), hn::MulAdd(f, at(0.16335647F), at(-0.17325996F)));
    tail = hn::MulAdd(square, tail, hn::MulAdd(f, at(0.19888277F), at(-0.24961466F)));
    tail = hn::MulAdd(square, tail, hn::MulAdd(f, at(0.33335263F), at(-0.50000584F)));
    return hn::MulAdd(hn::ConvertTo(d, power), at(0.6931472F), hn::MulAdd(square, tail, f));
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
