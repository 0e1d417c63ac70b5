// Vectors of f32 over memory of any type that is computed in f32.
#if defined(OPSEL_DNN_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SIMD_INL_H_
#undef OPSEL_DNN_CPU_SIMD_INL_H_
#else
#define OPSEL_DNN_CPU_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "dnn/core/element_type.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Targets have vectors of a fixed size, so that tiles of them can be arrays.
template <class D>
inline constexpr std::int64_t kLanes = hn::MaxLanes(D());

template <class T, class D>
HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<hn::Rebind<T, D>> narrow) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return narrow;
  } else if constexpr (std::is_same_v<T, F16> && HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2) {
    // Highway's emulation gives finite values for infinity and NaN.
    const hn::RebindToUnsigned<D> du;
    const auto wide = hn::PromoteTo(d, narrow);
    const auto is_special = hn::Ge(hn::Abs(wide), hn::Set(d, 65536.0F));
    return hn::Or(wide, hn::IfThenElseZero(is_special, hn::BitCast(d, hn::Set(du, 0x7f800000U))));
  } else {
    return hn::PromoteTo(d, narrow);
  }
}

// Rounds to nearest even.
template <class T, class D>
HWY_INLINE hn::Vec<hn::Rebind<T, D>> narrow(D /*d*/, hn::Vec<D> wide) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return wide;
  } else {
    return hn::DemoteTo(hn::Rebind<T, D>(), wide);
  }
}

template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* from) {
  return widen<T>(d, hn::LoadU(hn::Rebind<T, D>(), from));
}

// Touches at most `count` elements. The other lanes are zero.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* from, std::int64_t count) {
  return widen<T>(d, hn::LoadN(hn::Rebind<T, D>(), from, count));
}

template <class D, class T>
HWY_INLINE void store_narrow(D d, hn::Vec<D> wide, T* to) {
  hn::StoreU(narrow<T>(d, wide), hn::Rebind<T, D>(), to);
}

template <class D, class T>
HWY_INLINE void store_narrow(D d, hn::Vec<D> wide, T* to, std::int64_t count) {
  hn::StoreN(narrow<T>(d, wide), hn::Rebind<T, D>(), to, count);
}

// Stops GCC from loading a vector again for each instruction that uses it.
template <class V>
HWY_INLINE V in_register(V vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

template <class D>
using Square = std::array<hn::Vec<D>, kLanes<D>>;

// A perfect shuffle of the rows, repeated log2(lanes) times, transposes them.
template <class D>
HWY_INLINE void transpose(D d, Square<D>& rows) {
  constexpr int kHalf = kLanes<D> / 2;
#pragma GCC unroll 4
  for (int span = 1; span < kLanes<D>; span *= 2) {
    const Square<D> before = rows;
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      rows[2 * i] = hn::InterleaveWholeLower(d, before[i], before[i + kHalf]);
      rows[2 * i + 1] = hn::InterleaveWholeUpper(d, before[i], before[i + kHalf]);
    }
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
