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

// With them, a partial vector costs nothing, and any lane can be picked as cheaply as a neighbour.
inline constexpr bool kHasMaskRegisters = HWY_NATIVE_MASK != 0;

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

// Bits whose upper halves are these numbers as bf16. None may be NaN.
template <class V>
HWY_INLINE auto rounded_to_upper_halves(V numbers) {
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  const auto bits = hn::BitCast(du, numbers);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  return hn::Add(hn::Add(bits, hn::Set(du, 0x7fff)), is_odd);
}

// Rounds to nearest even.
template <class T, class D>
HWY_INLINE hn::Vec<hn::Rebind<T, D>> narrow(D /*d*/, hn::Vec<D> wide) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return wide;
  } else if constexpr (std::is_same_v<T, BF16> && HWY_TARGET == HWY_AVX2 && kLanes<D> == 8) {
    // A quarter shorter than Highway's, since every NaN becomes all ones.
    const auto nans = hn::BitCast(hn::RebindToUnsigned<D>(), hn::VecFromMask(D(), hn::IsNaN(wide)));
    const auto upper = hn::ShiftRight<16>(hn::Or(rounded_to_upper_halves(wide), nans));
    const hn::Half<hn::RebindToSigned<D>> half;
    const auto both = hn::BitCast(hn::RebindToSigned<D>(), upper);
    return hn::BitCast(hn::Rebind<T, D>(),
                       hn::OrderedDemote2To(hn::Rebind<std::uint16_t, D>(),
                                            hn::LowerHalf(half, both), hn::UpperHalf(half, both)));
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

// Stops GCC from keeping what it has worked out from this pointer, in registers or on the stack.
template <class T>
HWY_INLINE T* unrelated(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <class D>
using Square = std::array<hn::Vec<D>, kLanes<D>>;

// Each round exchanges pieces of kSpan lanes between rows that are kSpan apart. It works in place,
// so nothing is spilled, and its last rounds stay within blocks of 128 bits, where they are cheap.
template <class D, int kSpan = kLanes<D> / 2>
HWY_INLINE void transpose(D d, Square<D>& rows) {
  constexpr std::size_t kBytes = kSpan * sizeof(hn::TFromD<D>);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<D>; ++i) {
    if ((i & kSpan) != 0) continue;
    const auto x = rows[i];
    const auto y = rows[i + kSpan];
    if constexpr (kBytes < 16) {
      rows[i] = hn::InterleaveLower(d, x, y);
      rows[i + kSpan] = hn::InterleaveUpper(d, x, y);
    } else if constexpr (2 * kSpan < kLanes<D>) {
      rows[i] = hn::InterleaveEvenBlocks(d, x, y);
      rows[i + kSpan] = hn::InterleaveOddBlocks(d, x, y);
    } else {
      rows[i] = hn::ConcatLowerLower(d, y, x);
      rows[i + kSpan] = hn::ConcatUpperUpper(d, y, x);
    }
  }
  if constexpr (kSpan > 1) transpose<D, kSpan / 2>(d, rows);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
