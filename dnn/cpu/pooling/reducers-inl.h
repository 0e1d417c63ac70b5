// What pooling does to vectors. A reducer turns raw elements into states, and states into results:
//   mark(tap) is what it needs to know of a tap;
//   encode(raw, mark) or empty(mark) begins a state, and add(state, raw, mark) takes a later tap;
//   moved(state or mark, shift(positions)) counts its positions from an earlier place;
//   then(earlier, later) merges two states, and so does combine(a, b), in any order;
//   note(state) must see what each element went into, before that is combined;
//   quotient(state, divisors) turns a sum into an average;
//   store(state, offset, origin, part) writes results, and finish() ends a sweep.
// States that wait in a buffer are called carriers, and identity() stands for padding among them.
#if defined(OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_REDUCERS_INL_H_
#endif

#include <hwy/cache_control.h>

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/pooling/nans.h"
#include "dnn/cpu/pooling/parts-inl.h"
#include "dnn/cpu/pooling/sweep.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

using pooling::infinity_bits;
using pooling::Operands;
using pooling::Tap;

struct Nothing {};

// The defaults, which suit a state of one vector with no positions.
template <class ElementType, class LaneType>
struct Reducer {
  using Element = ElementType;  // The type in memory.
  using Lane = LaneType;
  using D = hn::ScalableTag<Lane>;
  using RawTag = hn::Rebind<Element, D>;
  using State = hn::Vec<D>;
  using Mark = Nothing;

  static constexpr bool kAverages = false;
  static constexpr bool kIndexes = false;
  static constexpr int kVectors = 1;  // In a carrier.
  static constexpr std::int64_t kPositions = INT64_MAX;

  HWY_INLINE explicit Reducer(const Operands& operands)
      : values(static_cast<Element*>(operands.to)) {}

  HWY_INLINE Nothing mark(const Tap& /*tap*/) const { return {}; }
  template <class Positions>
  static HWY_INLINE Nothing shift(Positions /*positions*/) {
    return {};
  }
  template <class T>
  static HWY_INLINE T moved(T thing, Nothing /*shift*/) {
    return thing;
  }

  // Applies a shuffle or a selection to each vector of some states.
  template <class Function, class... States>
  static HWY_INLINE State lanewise(Function function, States... states) {
    return function(states...);
  }
  static HWY_INLINE State load_carrier(const Lane* from, std::int64_t /*gap*/) {
    return hn::LoadU(D(), from);
  }
  template <class Part>
  static HWY_INLINE void store_carrier(State state, Lane* to, std::int64_t /*gap*/, Part part) {
    part.store(state, D(), to);
  }

  HWY_INLINE void prefetch_results(std::int64_t offset) const { hwy::Prefetch(values + offset); }
  HWY_INLINE void note(State /*state*/) {}
  HWY_INLINE void finish() const {}

  Element* values;
};

template <class R, class Mask>
HWY_INLINE typename R::State select(Mask mask, typename R::State yes, typename R::State no) {
  return R::lanewise([&](auto a, auto b) OPSEL_INLINED { return hn::IfThenElse(mask, a, b); }, yes,
                     no);
}

// `lanes` are below the number of lanes, or below twice that for two states.
template <class R, class Lanes>
HWY_INLINE typename R::State look_up(Lanes lanes, typename R::State state) {
  const auto picks = hn::IndicesFromVec(typename R::D(), lanes);
  return R::lanewise([&](auto a) OPSEL_INLINED { return hn::TableLookupLanes(a, picks); }, state);
}
template <class R, class Lanes>
HWY_INLINE typename R::State look_up(Lanes lanes, typename R::State low, typename R::State high) {
  const typename R::D d;
  const auto picks = hn::IndicesFromVec(d, lanes);
  return R::lanewise([&](auto a, auto b)
                         OPSEL_INLINED { return hn::TwoTablesLookupLanes(d, a, b, picks); },
                     low, high);
}

// Puts the lanes from `first` on in lane kPlace of each kRatio, and zero in the others. With mask
// registers that is one shuffle.
template <int kRatio, int kPlace, class D>
HWY_INLINE hn::Vec<D> spread(D d, hn::Vec<D> vector, hn::TFromD<D> first) {
  const auto lanes = hn::Iota(d, 0);
  const auto picks = hn::Add(hn::ShiftRight<kRatio / 2>(lanes), hn::Set(d, first));
  const auto is_kept = hn::Eq(hn::And(lanes, hn::Set(d, kRatio - 1)), hn::Set(d, kPlace));
  return hn::IfThenElseZero(is_kept, hn::TableLookupLanes(vector, hn::IndicesFromVec(d, picks)));
}

// Elements in lanes that hold their values exactly.
template <class Element, class D>
HWY_INLINE hn::Vec<D> as_numbers(D d, hn::Vec<hn::Rebind<Element, D>> raw) {
  if constexpr (std::is_same_v<Element, BF16> && kHasMaskRegisters) {
    const hn::Repartition<std::uint16_t, D> halves;
    return hn::BitCast(d, spread<2, 1>(halves, hn::ResizeBitCast(halves, raw), 0));
  } else if constexpr (std::is_integral_v<Element> && std::is_same_v<hn::TFromD<D>, float>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), raw));
  } else {
    return widen<Element>(d, raw);
  }
}

// The maximum of any type that is as wide as Lane, through a map to integers of the same order. It
// reflects negative floats so that -inf is the least integer, which wraps negative NaNs around to
// the top, where the positive ones are. The map is its own inverse, except that it keeps those.
template <class Lane>
struct Maximum : Reducer<Lane, Lane> {
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;

  HWY_INLINE explicit Maximum(const Operands& operands)
      : Reducer<Lane, Lane>(operands),
        least_kept(is_float(operands.dtype) ? hn::Zero(D()) : identity()),
        mirror(hn::Set(D(), static_cast<Lane>(infinity_bits(operands.dtype)))) {}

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
  static HWY_INLINE V then(V earlier, V later) { return combine(earlier, later); }
  HWY_INLINE V empty(Nothing /*mark*/) const { return identity(); }
  HWY_INLINE V encode(V raw, Nothing /*mark*/) const { return reflected(raw); }
  HWY_INLINE V add(V state, V raw, Nothing /*mark*/) const {
    return combine(state, reflected(raw));
  }
  template <class Part>
  HWY_INLINE void store(V state, std::int64_t offset, std::int64_t /*origin*/, Part part) const {
    part.store(reflected(state), D(), this->values + offset);
  }

  V least_kept;
  V mirror;
};

// The maximum of f32 where windows stay in registers, with a quicker tap than the map's. A maximum
// of floats drops NaNs, but a sum of squares is NaN exactly if one of its terms is.
struct FloatMaximum : Reducer<float, float> {
  using V = hn::Vec<D>;

  struct State {
    V best;
    V squares;  // From 1 up, so that it is never subnormal.
  };

  HWY_INLINE explicit FloatMaximum(const Operands& operands) : Reducer(operands) {}

  static HWY_INLINE State identity() { return {hn::Neg(hn::Inf(D())), hn::Set(D(), 1)}; }
  static HWY_INLINE State combine(State a, State b) {
    return {hn::Max(a.best, b.best), hn::Add(a.squares, b.squares)};
  }
  static HWY_INLINE State then(State earlier, State later) { return combine(earlier, later); }
  static HWY_INLINE State empty(Nothing /*mark*/) { return identity(); }
  static HWY_INLINE State encode(V raw, Nothing /*mark*/) {
    raw = in_register(raw);
    return {raw, hn::MulAdd(raw, raw, identity().squares)};
  }
  static HWY_INLINE State add(State state, V raw, Nothing /*mark*/) {
    raw = in_register(raw);
    return {hn::Max(state.best, raw), hn::MulAdd(raw, raw, state.squares)};
  }
  static HWY_INLINE void note(State /*state*/) {}
  static HWY_INLINE V result(State state) {
    return hn::IfThenElse(hn::IsNaN(state.squares), state.squares, state.best);
  }
  template <class Function>
  static HWY_INLINE State lanewise(Function function, State state) {
    return {function(result(state)), identity().squares};
  }
  template <class Part>
  HWY_INLINE void store(State state, std::int64_t offset, std::int64_t /*origin*/,
                        Part part) const {
    part.store(result(state), D(), values + offset);
  }
};

template <class R>
HWY_INLINE typename R::State divided(typename R::State state, double divisor) {
  if constexpr (R::kAverages) {
    using D = hn::DFromV<typename R::V>;
    if (divisor != 1) return R::quotient(state, hn::Set(D(), static_cast<hn::TFromD<D>>(divisor)));
  }
  return state;
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
