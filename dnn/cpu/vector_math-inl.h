// Functions of f32 vectors that hold over the whole range, where Highway's own do not.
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

// Overflows to infinity. A NaN gives some number, so the caller must carry it another way.
template <class D>
HWY_INLINE hn::Vec<D> exp_clamped(D d, hn::Vec<D> x) {
  return hn::Exp(d, hn::Min(x, hn::Set(d, 100.0F)));
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
