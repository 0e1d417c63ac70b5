// The reducer for averages of i64, whose sums need more bits than any lane has.
#if defined(OPSEL_DNN_CPU_POOLING_WIDE_SUM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_WIDE_SUM_INL_H_
#undef OPSEL_DNN_CPU_POOLING_WIDE_SUM_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_WIDE_SUM_INL_H_
#endif

#include <cstdint>

#include "dnn/cpu/pooling/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// It sums the elements, which may wrap, and their upper halves, which cannot. The two give the sum
// of the lower halves, and a long division in f64 then takes one half after the other.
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
