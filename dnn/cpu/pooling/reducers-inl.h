// What pooling does to vectors. A reducer has:
//   Element, the type in memory, and D, the vectors that it computes in;
//   identity() and add(state, raw, place, tap), which take in a window's elements;
//   store(state, target, part), which writes results.
// Most also have encode and combine. Their states are then carriers, which merge in any order.
#if defined(OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/pooling/sweep.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::Sweep;
using pooling::Tap;

// Without mask registers, a partial access is too much code to inline at every use.
#undef OPSEL_PARTIAL_ACCESS
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define OPSEL_PARTIAL_ACCESS HWY_INLINE
inline constexpr bool kHasMaskRegisters = true;
#else
#define OPSEL_PARTIAL_ACCESS HWY_NOINLINE
inline constexpr bool kHasMaskRegisters = false;
#endif

// The two ways to access memory: all of a vector's lanes, or only its first.
struct AllLanes {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadU(d, from);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    hn::StoreU(vector, d, to);
  }
  HWY_INLINE bool reaches(std::int64_t /*lane*/) const { return true; }
  HWY_INLINE AllLanes after(std::int64_t /*lanes*/) const { return {}; }
};

struct FirstLanes {
  template <class D>
  OPSEL_PARTIAL_ACCESS hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadN(d, from, count);
  }
  template <class D>
  OPSEL_PARTIAL_ACCESS void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    hn::StoreN(vector, d, to, count);
  }
  HWY_INLINE bool reaches(std::int64_t lane) const { return lane < count; }
  HWY_INLINE FirstLanes after(std::int64_t lanes) const { return {count - lanes}; }

  std::int64_t count;
};

template <class Element>
struct Target {
  Element* values;
  std::int64_t* indices;
  std::int64_t offset;
  std::int64_t index_origin;
  std::int64_t position;  // Of the window's first element, from that origin.
};

template <class D, class Part>
HWY_INLINE void store_indices(D /*d*/, hn::Vec<D> positions, std::int64_t origin, std::int64_t* to,
                              Part part) {
  if constexpr (sizeof(hn::TFromD<D>) == sizeof(std::int64_t)) {
    part.store(hn::Add(positions, hn::Set(D(), origin)), D(), to);
  } else {
    const hn::RepartitionToWide<D> wide;
    constexpr std::int64_t kHalf = kLanes<D> / 2;
    store_indices(wide, hn::PromoteLowerTo(wide, positions), origin, to, part);
    if (!part.reaches(kHalf)) return;
    store_indices(wide, hn::PromoteUpperTo(wide, positions), origin, to + kHalf, part.after(kHalf));
  }
}

// The bits of a floating type's infinity.
constexpr std::int64_t infinity_bits(DType dtype) {
  if (dtype == DType::kF16) return 0x7c00;
  if (dtype == DType::kBF16) return 0x7f80;
  return dtype == DType::kF32 ? 0x7f80'0000 : 0x7ff0'0000'0000'0000;
}

template <class ElementType, class Lane>
struct ReducerBase {
  using Element = ElementType;
  using D = hn::ScalableTag<Lane>;

  using RawTag = hn::Rebind<Element, D>;
  using Raw = hn::Vec<RawTag>;
  // What a reducer needs to know about where a window is.
  struct Place {};

  static constexpr bool kAverages = false;
  static constexpr std::int64_t kPositions = INT64_MAX;

  HWY_INLINE Place place(std::int64_t /*position*/) const { return {}; }
};

// The maximum of any type that is as wide as Lane, through a map to integers of the same order. It
// reflects negative floats so that -inf is the least integer, which wraps negative NaNs around to
// the top, where the positive ones are. The map is its own inverse, except that it keeps those.
template <class Lane>
struct Maximum : ReducerBase<Lane, Lane> {
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  using Place = typename ReducerBase<Lane, Lane>::Place;

  HWY_INLINE explicit Maximum(const Sweep& sweep)
      : least_kept(is_float(sweep.dtype) ? hn::Zero(D()) : identity()),
        mirror(hn::Set(D(), static_cast<Lane>(infinity_bits(sweep.dtype)))) {}

  HWY_INLINE V reflected(V bits) const {
    if constexpr (sizeof(Lane) == 1) {
      return bits;
    } else {
      bits = in_register(bits);
      return hn::MaskedSubOr(bits, hn::Lt(bits, least_kept), mirror, bits);
    }
  }

  static HWY_INLINE V identity() { return hn::Set(D(), hwy::LimitsMin<Lane>()); }
  static HWY_INLINE V combine(V a, V b) { return hn::Max(a, b); }
  HWY_INLINE V encode(V raw, Place /*place*/, const Tap& /*tap*/) const { return reflected(raw); }
  HWY_INLINE V add(V state, V raw, Place /*place*/, const Tap& /*tap*/) const {
    return combine(state, reflected(raw));
  }
  template <class Part>
  HWY_INLINE void store(V state, const Target<Lane>& to, Part part) const {
    part.store(reflected(state), D(), to.values + to.offset);
  }

  V least_kept;
  V mirror;
};

// The maximum of floats with its position, in one integer of twice their width, so that an integer
// maximum settles ties too. The upper half is the signed magnitude, or the largest number for a
// NaN. The lower half is a rank that falls with the position, or rises for a NaN, above the sign
// bit.
template <class Lane>
struct PackedMaximum : ReducerBase<hwy::MakeUnsigned<hwy::MakeNarrow<Lane>>, Lane> {
  using Bits = hwy::MakeUnsigned<hwy::MakeNarrow<Lane>>;
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  using RawTag = hn::Rebind<Bits, D>;
  using Place = V;

  static constexpr int kHalf = 8 * sizeof(Bits);
  static constexpr std::int64_t kPositions = std::int64_t{1} << (kHalf - 1);
  static constexpr Lane kRanks = 2 * (kPositions - 1);
  static constexpr Lane kNaN = (kPositions - 1) << kHalf;

  static HWY_INLINE V all(std::int64_t value) { return hn::Set(D(), static_cast<Lane>(value)); }

  HWY_INLINE explicit PackedMaximum(const Sweep& sweep)
      : infinity(hn::ShiftLeft<kHalf>(all(infinity_bits(sweep.dtype)))),
        first_ranks(sweep.lanes.step.position == 0
                        ? all(kRanks)
                        : hn::Sub(all(kRanks), hn::ShiftLeft<1>(hn::Iota(D(), 0)))) {}

  HWY_INLINE V place(std::int64_t position) const {
    return hn::Sub(first_ranks, all(2 * position));
  }

  static HWY_INLINE V identity() { return all(hwy::LimitsMin<Lane>()); }
  static HWY_INLINE V combine(V a, V b) { return hn::Max(a, b); }
  HWY_INLINE V encode(hn::Vec<RawTag> raw, V place, const Tap& tap) const {
    const V rank = hn::Sub(place, all(2 * tap.position));
    const V bits =
        hn::ShiftLeft<kHalf>(hn::BitCast(D(), hn::PromoteTo(hn::RebindToUnsigned<D>(), raw)));
    const V magnitude = hn::And(bits, all(kNaN));
    const V number = hn::IfNegativeThenElse(bits, hn::Sub(rank, hn::Sub(magnitude, all(1))),
                                            hn::Or(rank, magnitude));
    return hn::IfThenElse(hn::Gt(magnitude, infinity), hn::Xor(rank, all(kNaN | kRanks)), number);
  }
  HWY_INLINE V add(V state, hn::Vec<RawTag> raw, V place, const Tap& tap) const {
    return combine(state, encode(raw, place, tap));
  }
  template <class Part>
  HWY_INLINE void store(V state, const Target<Bits>& to, Part part) const {
    const V bits = hn::Or(hn::Abs(hn::ShiftRight<kHalf>(state)), hn::ShiftLeft<kHalf - 1>(state));
    part.store(hn::TruncateTo(RawTag(), hn::BitCast(hn::RebindToUnsigned<D>(), bits)), RawTag(),
               to.values + to.offset);
    const V rank = hn::And(state, all(kRanks));
    const V rising = hn::IfThenElse(hn::Lt(state, all(kNaN)), hn::Xor(rank, all(kRanks)), rank);
    store_indices(D(), hn::ShiftRight<1>(rising), to.index_origin, to.indices + to.offset, part);
  }

  V infinity;
  V first_ranks;
};

// The maximum with its position, by comparison. It is cheaper than packing, and serves every type,
// but it must see a window's elements in order.
template <class Element, class Lane>
struct OrderedMaximum : ReducerBase<Element, Lane> {
  using D = hn::ScalableTag<Lane>;
  using DI = hn::RebindToSigned<D>;
  using Base = ReducerBase<Element, Lane>;

  struct State {
    hn::Vec<D> best;
    hn::Vec<DI> position;
  };

  HWY_INLINE explicit OrderedMaximum(const Sweep& /*sweep*/) {}

  static HWY_INLINE State identity() {
    return {hn::Set(D(), hwy::NegativeInfOrLowestValue<Lane>()), hn::Zero(DI())};
  }
  HWY_INLINE State add(State state, typename Base::Raw raw, typename Base::Place /*place*/,
                       const Tap& tap) const {
    const auto later = in_register(widen<Element>(D(), raw));
    auto takes = hn::Gt(later, state.best);
    if constexpr (hwy::IsFloat<Lane>()) takes = hn::Or(takes, hn::IsNaN(later));
    const auto position = hn::Set(DI(), static_cast<hn::TFromD<DI>>(tap.position));
    return {hn::IfThenElse(takes, later, state.best),
            hn::IfThenElse(hn::RebindMask(DI(), takes), position, state.position)};
  }
  template <class Part>
  HWY_INLINE void store(State state, const Target<Element>& to, Part part) const {
    const typename Base::RawTag tag;
    if constexpr (std::is_same_v<Element, BF16>) {
      // Rounding could flush a subnormal, and there is nothing to round.
      const auto bits = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<D>(), state.best));
      part.store(hn::BitCast(tag, hn::TruncateTo(hn::Rebind<std::uint16_t, D>(), bits)), tag,
                 to.values + to.offset);
    } else {
      part.store(narrow<Element>(D(), state.best), tag, to.values + to.offset);
    }
    store_indices(DI(), state.position, to.index_origin + to.position, to.indices + to.offset,
                  part);
  }
};

// The same for half types, without widening them. Positions must fit 15 bits.
struct OrderedHalfMaximum : ReducerBase<std::int16_t, std::int16_t> {
  using V = hn::Vec<D>;

  struct State {
    // The signed magnitude to beat. It stops at infinity, so that each NaN beats the one before.
    V bar;
    V best;
    V position;
  };

  static HWY_INLINE V all(std::int64_t value) { return hn::Set(D(), static_cast<Element>(value)); }

  HWY_INLINE explicit OrderedHalfMaximum(const Sweep& sweep)
      : infinity(all(infinity_bits(sweep.dtype))),
        first_negative_nan(all(INT16_MIN + infinity_bits(sweep.dtype) + 1)) {}

  static HWY_INLINE State identity() { return {all(INT16_MIN), all(0), all(0)}; }
  HWY_INLINE State add(State state, V raw, Place /*place*/, const Tap& tap) const {
    raw = in_register(raw);
    const V magnitude = hn::And(raw, all(INT16_MAX));
    const V key = hn::MaskedSubOr(magnitude, hn::Lt(raw, first_negative_nan), all(0), magnitude);
    const auto takes = hn::Gt(key, state.bar);
    return {hn::Max(state.bar, hn::Min(key, infinity)), hn::IfThenElse(takes, raw, state.best),
            hn::IfThenElse(takes, all(tap.position), state.position)};
  }
  template <class Part>
  HWY_INLINE void store(State state, const Target<Element>& to, Part part) const {
    part.store(state.best, D(), to.values + to.offset);
    store_indices(D(), state.position, to.index_origin + to.position, to.indices + to.offset, part);
  }

  V infinity;
  V first_negative_nan;
};

// A weighted sum. The kernels divide it.
template <class Element, class Lane>
struct Sum : ReducerBase<Element, Lane> {
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  using Base = ReducerBase<Element, Lane>;
  // Half types convert to and from f32 only.
  using Between = hn::Rebind<std::conditional_t<sizeof(Element) == 2, float, Element>, D>;

  static constexpr bool kAverages = true;

  HWY_INLINE explicit Sum(const Sweep& /*sweep*/) {}

  static HWY_INLINE V term(typename Base::Raw raw) {
    if constexpr (std::is_same_v<Element, BF16> && std::is_same_v<Lane, float> &&
                  kHasMaskRegisters) {
      // One masked permutation, where widening and shifting take two steps.
      const hn::Repartition<std::uint16_t, D> halves;
      const auto lanes = hn::Iota(halves, 0);
      const auto spread = hn::TableLookupLanes(
          hn::ResizeBitCast(halves, raw), hn::IndicesFromVec(halves, hn::ShiftRight<1>(lanes)));
      return hn::BitCast(D(), hn::IfThenElseZero(hn::TestBit(lanes, hn::Set(halves, 1)), spread));
    } else {
      return widen<hn::TFromD<Between>>(D(), widen<Element>(Between(), raw));
    }
  }
  static HWY_INLINE V weight(const Tap& tap) {
    if constexpr (std::is_same_v<Lane, float>) {
      return hn::Set(D(), tap.weight.f32);
    } else {
      return hn::Set(D(), tap.weight.f64);
    }
  }

  static HWY_INLINE V identity() { return hn::Zero(D()); }
  static HWY_INLINE V combine(V a, V b) { return hn::Add(a, b); }
  HWY_INLINE V encode(typename Base::Raw raw, typename Base::Place /*place*/,
                      const Tap& tap) const {
    return hn::Mul(term(raw), weight(tap));
  }
  HWY_INLINE V add(V state, typename Base::Raw raw, typename Base::Place /*place*/,
                   const Tap& tap) const {
    return hn::MulAdd(term(raw), weight(tap), state);
  }
  template <class Part>
  HWY_INLINE void store(V state, const Target<Element>& to, Part part) const {
    part.store(narrow<Element>(Between(), narrow<hn::TFromD<Between>>(D(), state)),
               typename Base::RawTag(), to.values + to.offset);
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
