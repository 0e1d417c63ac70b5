// The reducers of averages.
#if defined(OPSEL_DNN_CPU_POOLING_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_SUMS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_SUMS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_SUMS_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// A weighted sum, which the kernels divide. That of integers is exact, and so is the rounding of
// its quotient, while the divisor and an element together have no more bits than Lane's
// significand.
template <class Element, class Lane>
struct Sum : Reducer<Element, Lane> {
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  using RawTag = hn::Rebind<Element, D>;

  using Mark = V;  // The weight.

  static constexpr bool kAverages = true;

  HWY_INLINE explicit Sum(const Operands& operands) : Reducer<Element, Lane>(operands) {}

  static HWY_INLINE hn::Vec<RawTag> rounded(V mean) {
    if constexpr (!std::is_integral_v<Element>) {
      return narrow<Element>(D(), mean);
    } else if constexpr (std::is_same_v<Lane, float>) {
      return hn::DemoteTo(RawTag(), hn::NearestInt(mean));
    } else {
      return hn::DemoteToNearestInt(RawTag(), mean);
    }
  }

  static HWY_INLINE V mark(const Tap& tap) {
    if constexpr (std::is_same_v<Lane, float>) {
      return hn::Set(D(), tap.weight.f32);
    } else {
      return hn::Set(D(), tap.weight.f64);
    }
  }
  static HWY_INLINE V identity() { return hn::Zero(D()); }
  static HWY_INLINE V combine(V a, V b) { return hn::Add(a, b); }
  static HWY_INLINE V then(V earlier, V later) { return combine(earlier, later); }
  static HWY_INLINE V quotient(V sum, V divisors) { return hn::Div(sum, divisors); }
  HWY_INLINE V empty(V /*weight*/) const { return identity(); }
  HWY_INLINE V encode(hn::Vec<RawTag> raw, V weight) const {
    return hn::Mul(as_numbers<Element>(D(), raw), weight);
  }
  HWY_INLINE V add(V state, hn::Vec<RawTag> raw, V weight) const {
    return hn::MulAdd(as_numbers<Element>(D(), raw), weight, state);
  }
  template <class Part>
  HWY_INLINE void store(V state, std::int64_t offset, std::int64_t /*origin*/, Part part) const {
    part.store(rounded(state), RawTag(), this->values + offset);
  }
};

// The same for twice as many bf16, which a shift and a mask widen as the even and the odd ones.
struct PairedSum : Reducer<BF16, BF16> {
  using Single = Sum<BF16, float>;
  using V = Single::V;
  using Mark = V;

  struct State {
    V even;
    V odd;
  };

  static constexpr bool kAverages = true;

  HWY_INLINE explicit PairedSum(const Operands& operands) : Reducer(operands) {}

  static HWY_INLINE V mark(const Tap& tap) { return Single::mark(tap); }
  static HWY_INLINE State identity() { return {Single::identity(), Single::identity()}; }
  static HWY_INLINE State combine(State a, State b) {
    return {hn::Add(a.even, b.even), hn::Add(a.odd, b.odd)};
  }
  static HWY_INLINE State quotient(State sum, V divisors) {
    return {hn::Div(sum.even, divisors), hn::Div(sum.odd, divisors)};
  }
  static HWY_INLINE State empty(V /*weight*/) { return identity(); }
  static HWY_INLINE State encode(hn::Vec<D> raw, V weight) {
    const auto [even, odd] = apart(raw);
    return {hn::Mul(even, weight), hn::Mul(odd, weight)};
  }
  static HWY_INLINE State add(State state, hn::Vec<D> raw, V weight) {
    const auto [even, odd] = apart(raw);
    return {hn::MulAdd(even, weight, state.even), hn::MulAdd(odd, weight, state.odd)};
  }
  static HWY_INLINE void note(State /*state*/) {}
  template <class Part>
  HWY_INLINE void store(State state, std::int64_t offset, std::int64_t /*origin*/,
                        Part part) const {
    const hn::RebindToUnsigned<D> bits;
    const auto both =
        hn::InterleaveWholeLower(bits, hn::ResizeBitCast(bits, Single::rounded(state.even)),
                                 hn::ResizeBitCast(bits, Single::rounded(state.odd)));
    part.store(hn::BitCast(D(), both), D(), values + offset);
  }

 private:
  static HWY_INLINE State apart(hn::Vec<D> raw) {
    raw = in_register(raw);
    return {hn::PromoteEvenTo(Single::D(), raw), hn::PromoteOddTo(Single::D(), raw)};
  }
};

// For i64, whose sums need more bits than a lane has. It sums the elements, which may wrap, and
// their upper halves, which cannot. The two give the sum of the lower halves, and a long division
// in f64 then takes one half after the other.
struct WideSum : Reducer<std::int64_t, double> {
  using V = hn::Vec<D>;
  using VI = hn::Vec<RawTag>;

  struct State {
    VI wrapped;
    VI uppers;
  };

  static constexpr bool kAverages = true;

  HWY_INLINE explicit WideSum(const Operands& operands) : Reducer(operands) {}

  static HWY_INLINE State identity() { return {hn::Zero(RawTag()), hn::Zero(RawTag())}; }
  static HWY_INLINE State combine(State a, State b) {
    return {hn::Add(a.wrapped, b.wrapped), hn::Add(a.uppers, b.uppers)};
  }
  static HWY_INLINE State empty(Nothing /*mark*/) { return identity(); }
  static HWY_INLINE State encode(VI raw, Nothing /*mark*/) {
    raw = in_register(raw);
    return {raw, hn::ShiftRight<32>(raw)};
  }
  static HWY_INLINE State add(State state, VI raw, Nothing mark) {
    return combine(state, encode(raw, mark));
  }
  static HWY_INLINE void note(State /*state*/) {}

  template <class Function, class... States>
  static HWY_INLINE State lanewise(Function function, States... states) {
    return {hn::BitCast(RawTag(), function(hn::BitCast(D(), states.wrapped)...)),
            hn::BitCast(RawTag(), function(hn::BitCast(D(), states.uppers)...))};
  }

  // The first quotient adds an even number, so the second alone settles ties.
  static HWY_INLINE State quotient(State state, V divisors) {
    const V uppers = to_real(state.uppers);
    const V lowers = hn::ConvertTo(D(), hn::Sub(state.wrapped, hn::ShiftLeft<32>(state.uppers)));
    const VI first = nearest(hn::Div(uppers, divisors));
    const V carried = hn::NegMulAdd(to_real(first), divisors, uppers);
    const VI second = nearest(hn::Div(hn::MulAdd(carried, hn::Set(D(), 0x1p32), lowers), divisors));
    return {hn::Add(hn::ShiftLeft<32>(first), second), first};
  }
  template <class Part>
  HWY_INLINE void store(State state, std::int64_t offset, std::int64_t /*origin*/,
                        Part part) const {
    part.store(state.wrapped, RawTag(), values + offset);
  }

 private:
  // Beside this number, one of less than 2^51 is rounded to an integer in the low bits.
  static HWY_INLINE V rounder() { return hn::Set(D(), 0x1.8p52); }
  static HWY_INLINE VI nearest(V real) {
    return hn::Sub(hn::BitCast(RawTag(), hn::Add(real, rounder())),
                   hn::BitCast(RawTag(), rounder()));
  }
  static HWY_INLINE V to_real(VI integer) {
    return hn::Sub(hn::BitCast(D(), hn::Add(integer, hn::BitCast(RawTag(), rounder()))), rounder());
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
