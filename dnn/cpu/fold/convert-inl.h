// Loads and stores between any real type and vectors of a type at least as wide.
#if defined(OPSEL_DNN_CPU_FOLD_CONVERT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_CONVERT_INL_H_
#undef OPSEL_DNN_CPU_FOLD_CONVERT_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_CONVERT_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// Stands for a count of lanes that is known to be all of them.
struct Whole {};

template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class T, class D>
HWY_INLINE hn::Vec<D> to_lanes(D d, hn::Vec<hn::Rebind<Stored<T>, D>> stored) {
  using Lane = hn::TFromD<D>;
  if constexpr (std::is_same_v<T, Lane>) {
    return stored;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) < 8 && std::is_same_v<Lane, double>) {
    return hn::PromoteTo(d, to_lanes<T>(hn::Rebind<std::int32_t, D>(), stored));
  } else if constexpr (std::is_integral_v<T> && !std::is_integral_v<Lane>) {
    return hn::ConvertTo(d, to_lanes<T>(hn::RebindToSigned<D>(), stored));
  } else if constexpr (std::is_same_v<T, bool>) {
    return hn::PromoteTo(d, hn::Min(stored, hn::Set(hn::Rebind<std::uint8_t, D>(), 1)));
  } else if constexpr (hwy::IsSpecialFloat<T>()) {
    return to_lanes<float>(d, widen<T>(hn::Rebind<float, D>(), stored));
  } else {
    return hn::PromoteTo(d, stored);
  }
}

// Integers wrap. Halves are rounded from f32, like the sums of an f32 accumulator.
template <class T, class D>
HWY_INLINE hn::Vec<hn::Rebind<Stored<T>, D>> from_lanes(D d, hn::Vec<D> lanes) {
  const hn::Rebind<Stored<T>, D> stored;
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return lanes;
  } else if constexpr (std::is_integral_v<T>) {
    const hn::RebindToUnsigned<D> du;
    auto bits = hn::BitCast(du, lanes);
    if constexpr (std::is_same_v<T, bool>) bits = hn::Min(bits, hn::Set(du, 1));
    return hn::BitCast(stored, hn::TruncateTo(hn::RebindToUnsigned<decltype(stored)>(), bits));
  } else if constexpr (hwy::IsSpecialFloat<T>()) {
    return narrow<T>(hn::Rebind<float, D>(), from_lanes<float>(d, lanes));
  } else {
    return hn::DemoteTo(stored, lanes);
  }
}

// Fewer lanes than all, as a piece for each bit of their number.
template <class D>
HWY_INLINE void store_pieces(hn::Vec<D> lanes, D /*d*/, hn::TFromD<D>* to, std::int64_t count) {
  if constexpr (kLanes<D> > 1) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, lanes);
    if ((count & kLanes<decltype(half)>) != 0) {
      hn::StoreU(rest, half, to);
      to += kLanes<decltype(half)>;
      rest = hn::UpperHalf(half, lanes);
    }
    store_pieces(rest, half, to, count);
  }
}

// `count` is Whole, or how many elements to touch: then the other lanes are zero.
template <class D, class T, class Count>
HWY_INLINE hn::Vec<D> load_as(D d, const T* from, Count count) {
  const hn::Rebind<Stored<T>, D> stored;
  const auto* elements = reinterpret_cast<const Stored<T>*>(from);
  if constexpr (std::is_same_v<Count, Whole>) {
    return to_lanes<T>(d, hn::LoadU(stored, elements));
  } else {
    // AVX2 has masks only for wider elements.
    const bool is_whole = HWY_TARGET == HWY_AVX2 && sizeof(T) < 4 && count >= kLanes<D>;
    return to_lanes<T>(d,
                       is_whole ? hn::LoadU(stored, elements) : hn::LoadN(stored, elements, count));
  }
}

template <class D, class T, class Count>
HWY_INLINE void store_as(D d, hn::Vec<D> lanes, T* to, Count count) {
  const hn::Rebind<Stored<T>, D> stored;
  auto* elements = reinterpret_cast<Stored<T>*>(to);
  if constexpr (std::is_same_v<Count, Whole>) {
    hn::StoreU(from_lanes<T>(d, lanes), stored, elements);
  } else if constexpr (HWY_TARGET == HWY_AVX2) {
    // A masked store takes AMD's processors some twenty cycles.
    const auto narrowed = from_lanes<T>(d, lanes);
    if (count >= kLanes<D>) return hn::StoreU(narrowed, stored, elements);
    store_pieces(narrowed, stored, elements, count);
  } else {
    hn::StoreN(from_lanes<T>(d, lanes), stored, elements, count);
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
