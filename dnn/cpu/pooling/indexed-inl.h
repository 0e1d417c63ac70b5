// Reducers that find a maximum with its position. Finding the last of several NaNs would double
// their cost, so they only report that there may be one, and nans.h mends the results.
#if defined(OPSEL_DNN_CPU_POOLING_INDEXED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_INDEXED_INL_H_
#undef OPSEL_DNN_CPU_POOLING_INDEXED_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_INDEXED_INL_H_
#endif

#include <hwy/cache_control.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// What they share. A state keeps its positions in a vector of their own.
template <class Element, class Lane>
struct IndexedReducer : Reducer<Element, Lane> {
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  using DI = hn::RebindToSigned<D>;
  using VI = hn::Vec<DI>;
  using Indices = hn::ScalableTag<std::int64_t>;
  using Mark = VI;

  struct State {
    V best;
    VI position;
    V sum;  // Of floats, only to show a NaN. It is no part of a carrier.
  };

  static constexpr bool kIndexes = true;
  static constexpr int kVectors = 2;

  HWY_INLINE explicit IndexedReducer(const Operands& operands)
      : Reducer<Element, Lane>(operands),
        indices(operands.indices),
        needs_mending(operands.needs_mending) {}

  static HWY_INLINE VI all(std::int64_t value) {
    return hn::Set(DI(), static_cast<hn::TFromD<DI>>(value));
  }

  static HWY_INLINE VI moved(VI mark, VI shift) { return hn::Add(mark, shift); }
  static HWY_INLINE State moved(State state, VI shift) {
    return {state.best, moved(state.position, shift), state.sum};
  }

  static HWY_INLINE State empty(VI mark) {
    return {hn::Set(D(), hwy::NegativeInfOrLowestValue<Lane>()), mark, hn::Zero(D())};
  }
  static HWY_INLINE State identity() { return empty(all(hwy::LimitsMax<hn::TFromD<DI>>())); }
  static HWY_INLINE State then(State earlier, State later) {
    const auto takes = hn::RebindMask(DI(), hn::Gt(later.best, earlier.best));
    return {hn::Max(later.best, earlier.best),
            hn::IfThenElse(takes, later.position, earlier.position),
            hn::Add(earlier.sum, later.sum)};
  }
  static HWY_INLINE State combine(State a, State b) {
    const State either = then(a, b);
    const auto ties = hn::RebindMask(DI(), hn::Eq(a.best, b.best));
    return {either.best, hn::MaskedMinOr(either.position, ties, a.position, b.position), a.sum};
  }

  template <class Function, class... States>
  static HWY_INLINE State lanewise(Function function, States... states) {
    return {function(states.best...),
            hn::BitCast(DI(), function(hn::BitCast(D(), states.position)...)), hn::Zero(D())};
  }
  static HWY_INLINE State load_carrier(const Lane* from, std::int64_t gap) {
    return {in_register(hn::LoadU(D(), from)),
            in_register(hn::BitCast(DI(), hn::LoadU(D(), from + gap))), hn::Zero(D())};
  }
  template <class Part>
  static HWY_INLINE void store_carrier(State state, Lane* to, std::int64_t gap, Part part) {
    part.store(state.best, D(), to);
    part.store(hn::BitCast(D(), state.position), D(), to + gap);
  }

  HWY_INLINE void prefetch_results(std::int64_t offset) const {
    constexpr std::int64_t kInCacheLine = 8;
    hwy::Prefetch(this->values + offset);
#pragma GCC unroll 4
    for (std::int64_t lane = 0; lane < kLanes<DI>; lane += kInCacheLine)
      hwy::Prefetch(indices + offset + lane);
  }

  // The `kNumber`th vector's worth of these positions, which are not negative, as indices.
  template <int kNumber>
  static HWY_INLINE hn::Vec<Indices> widened(VI positions) {
    using Position = hn::TFromD<DI>;
    constexpr int kRatio = kLanes<DI> / kLanes<Indices>;
    if constexpr (kRatio == 1) {
      return positions;
    } else if constexpr (HWY_TARGET == HWY_AVX2) {
      // Widening across blocks is slow, so each block first gets a copy of the half that it needs.
      static constexpr auto kBytes = [] {
        std::array<std::uint8_t, 32> bytes{};
        for (std::size_t i = 0; i < bytes.size(); ++i) {
          const std::size_t byte = (kNumber * kLanes<Indices> + i / 8) * sizeof(Position) + i % 8;
          bytes[i] = i % 8 < sizeof(Position) ? byte % 16 : 0x80;
        }
        return bytes;
      }();
      const auto half = 2 * kNumber < kRatio ? hn::ConcatLowerLower(DI(), positions, positions)
                                             : hn::ConcatUpperUpper(DI(), positions, positions);
      const hn::ScalableTag<std::uint8_t> bytes;
      return hn::BitCast(Indices(), hn::TableLookupBytesOr0(half, hn::LoadU(bytes, kBytes.data())));
    } else if constexpr (kNumber == 0) {
      return hn::PromoteTo(Indices(),
                           hn::ResizeBitCast(hn::Rebind<Position, Indices>(), positions));
    } else if constexpr (kHasMaskRegisters) {
      return hn::BitCast(Indices(), spread<kRatio, 0>(DI(), positions, kNumber * kLanes<Indices>));
    } else if constexpr (kRatio == 2) {
      return hn::PromoteUpperTo(Indices(), positions);
    } else {
      const hn::RepartitionToWide<DI> wide;
      const auto half =
          kNumber < 2 ? hn::PromoteLowerTo(wide, positions) : hn::PromoteUpperTo(wide, positions);
      return kNumber % 2 == 0 ? hn::PromoteLowerTo(Indices(), half)
                              : hn::PromoteUpperTo(Indices(), half);
    }
  }

  template <int kNumber = 0, class Part>
  HWY_INLINE void store_indices(VI positions, std::int64_t offset, std::int64_t origin,
                                Part part) const {
    constexpr std::int64_t kFirst = kNumber * kLanes<Indices>;
    if constexpr (kFirst < kLanes<DI>) {
      if (kNumber > 0 && !part.reaches(kFirst)) return;
      part.after(kFirst).store(hn::Add(widened<kNumber>(positions), hn::Set(Indices(), origin)),
                               Indices(), indices + offset + kFirst);
      store_indices<kNumber + 1>(positions, offset, origin, part);
    }
  }

  std::int64_t* indices;
  std::atomic<bool>* needs_mending;
};

// For elements of 16 bits, in lanes as narrow. It compares keys: signed magnitudes, so that 0 and
// -0 tie, with a bias that makes -inf the least. That wraps negative NaNs around to the top, where
// the positive ones are. The sign goes in the position's lowest bit. Integers are their own keys.
struct NarrowMaximum : IndexedReducer<std::int16_t, std::int16_t> {
  static constexpr std::int64_t kPositions = pooling::kNarrowPositions;

  HWY_INLINE explicit NarrowMaximum(const Operands& operands) : IndexedReducer(operands) {
    if (!is_float(operands.dtype)) return;
    const std::int64_t infinity = infinity_bits(operands.dtype);
    least_kept = all(0);
    bias = all(INT16_MIN + infinity);
    mirror = all(infinity);
    greatest_number = all(INT16_MIN + 2 * infinity);
  }

  static HWY_INLINE V shift(V positions) { return hn::Add(positions, positions); }
  static HWY_INLINE V shift(std::int64_t positions) { return all(2 * positions); }
  HWY_INLINE V mark(const Tap& tap) const { return shift(all(tap.position)); }
  HWY_INLINE V signed_like(V bits, V mark) const {
    const auto is_negative = hn::Lt(bits, least_kept);
    return kHasMaskRegisters ? hn::MaskedAddOr(mark, is_negative, mark, all(1))
                             : hn::Sub(mark, hn::VecFromMask(D(), is_negative));
  }

  // It wins a tie with a first element of -inf, so it needs that one's sign.
  HWY_INLINE State empty(V mark) const { return IndexedReducer::empty(signed_like(all(-1), mark)); }
  HWY_INLINE State encode(V raw, V mark) const {
    const V bits = in_register(raw);
    return {hn::MaskedSubOr(hn::Add(bits, bias), hn::Lt(bits, least_kept), mirror, bits),
            signed_like(bits, mark), bits};
  }
  HWY_INLINE State add(State state, V raw, V mark) const { return then(state, encode(raw, mark)); }

  HWY_INLINE void note(State state) { greatest = hn::Max(greatest, state.best); }
  HWY_INLINE void finish() const {
    if (!hn::AllFalse(D(), hn::Gt(greatest, greatest_number))) *needs_mending = true;
  }

  template <class Part>
  HWY_INLINE void store(State state, std::int64_t offset, std::int64_t origin, Part part) const {
    const auto is_negative = hn::TestBit(state.position, all(1));
    part.store(hn::MaskedSubOr(hn::Sub(state.best, bias), is_negative, mirror, state.best), D(),
               values + offset);
    store_indices(hn::ShiftRight<1>(state.position), offset, origin, part);
  }

  V least_kept = all(INT16_MIN);
  V bias = all(0);
  V mirror = all(0);
  V greatest_number = all(INT16_MAX);
  V greatest = all(INT16_MIN);
};

// For any type, compared as numbers.
template <class Element, class Lane>
struct IndexedMaximum : IndexedReducer<Element, Lane> {
  using Base = IndexedReducer<Element, Lane>;
  using D = hn::ScalableTag<Lane>;
  using RawTag = hn::Rebind<Element, D>;
  using State = typename Base::State;
  using VI = typename Base::VI;

  static constexpr std::int64_t kPositions = INT32_MAX;

  HWY_INLINE explicit IndexedMaximum(const Operands& operands) : Base(operands) {}

  static HWY_INLINE VI shift(VI positions) { return positions; }
  static HWY_INLINE VI shift(std::int64_t positions) { return Base::all(positions); }
  HWY_INLINE VI mark(const Tap& tap) const { return shift(tap.position); }

  HWY_INLINE State encode(hn::Vec<RawTag> raw, VI mark) const {
    const auto element = in_register(as_numbers<Element>(D(), raw));
    return {element, mark, element};
  }
  HWY_INLINE State add(State state, hn::Vec<RawTag> raw, VI mark) const {
    return Base::then(state, encode(raw, mark));
  }

  // Infinities of both signs raise a false alarm, which costs only a search.
  HWY_INLINE void note(State state) { total = hn::Add(total, state.sum); }
  HWY_INLINE void finish() const {
    if constexpr (hwy::IsFloat<Lane>()) {
      if (!hn::AllFalse(D(), hn::IsNaN(total))) *this->needs_mending = true;
    }
  }

  template <class Part>
  HWY_INLINE void store(State state, std::int64_t offset, std::int64_t origin, Part part) const {
    if constexpr (std::is_same_v<Element, BF16>) {
      // Rounding could flush a subnormal, and there is nothing to round.
      const hn::Repartition<std::uint16_t, D> halves;
      const auto bits = hn::BitCast(halves, state.best);
      part.store(hn::BitCast(RawTag(), hn::LowerHalf(hn::ConcatOdd(halves, bits, bits))), RawTag(),
                 this->values + offset);
    } else {
      part.store(narrow<Element>(D(), state.best), RawTag(), this->values + offset);
    }
    this->store_indices(state.position, offset, origin, part);
  }

  hn::Vec<D> total = hn::Zero(D());
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
