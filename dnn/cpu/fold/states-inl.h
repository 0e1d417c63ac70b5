// The functions of states.h in vectors, since short lines spend much of their time in them.
#if defined(OPSEL_DNN_CPU_FOLD_STATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_STATES_INL_H_
#undef OPSEL_DNN_CPU_FOLD_STATES_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_STATES_INL_H_
#endif

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/combine-inl.h"
#include "dnn/cpu/fold/guarded_prod.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

template <class C>
class VectorStates {
 public:
  static constexpr bool kIsGuarded =
      std::is_same_v<C, GuardedProd> || std::is_same_v<C, GuardedComplexProd>;

  static StateFunctions functions() {
    StateFunctions made = StatesOf<C>::kFunctions;
    made.reset = reset;
    if constexpr (!kIsComplex<Value> && !kIsGuarded) made.merge = merge;
    made.finish = divide;
    if constexpr (kIsRoundedSum || kIsGuarded) made.next_doubt = next_doubt;
    if constexpr (std::is_same_v<C, LogSumExp<double>>) made.finish = take_logarithms;
    return made;
  }

  // For an integer sum whose result is real.
  static void divide_as_reals(States states, std::int64_t lines, double divisor) {
    for (std::int64_t i = 0; i < lines; i += kLanes<Reals>) {
      hn::StoreU(load_as(Reals(), states.plane<Value>() + i, Whole()), Reals(),
                 states.plane<double>() + i);
    }
    divide(states, lines, divisor);
  }

 private:
  using Value = typename C::Value;
  using Reals = hn::ScalableTag<double>;
  static constexpr int kParts = kIsComplex<Value> ? 2 : 1;
  static constexpr bool kIsRoundedSum = std::is_same_v<C, Sum<Value>> && !std::is_integral_v<Value>;

  static double* reals(States states) { return reinterpret_cast<double*>(states.plane<Value>()); }

  static void reset(States states, std::int64_t lines) {
    constexpr int kPlanes = StatesOf<C>::kIsSplit ? 2 : 1;
    const auto identity = std::bit_cast<std::array<Value, kPlanes>>(C::identity());
    for (int plane = 0; plane < kPlanes; ++plane) {
      if constexpr (kIsComplex<Value>) {
        const auto pairs = hn::Dup128VecFromValues(Reals(), identity[0].real(), 0);
        for (std::int64_t i = 0; i < 2 * lines; i += kLanes<Reals>)
          hn::StoreU(pairs, Reals(), reals(states) + i);
      } else {
        using D = hn::ScalableTag<Value>;
        for (std::int64_t i = 0; i < lines; i += kLanes<D>) {
          hn::StoreU(hn::Set(D(), identity[plane]), D(), states.plane<Value>(plane) + i);
        }
      }
    }
  }

  // The states may be packed tightly, so the last few are left to the scalar loop.
  static void merge(States earlier, States later, std::int64_t lines) {
    using Op = Vector<C>;
    std::int64_t line = 0;
    for (; line + kLanes<typename Op::D> <= lines; line += kLanes<typename Op::D>) {
      Op::store(earlier, line, Op::combine(Op::load(earlier, line), Op::load(later, line)));
    }
    StatesOf<C>::merge(earlier.from(line), later.from(line), lines - line);
  }

  // The first plane holds the results already, and only a mean has a divisor.
  static void divide(States states, std::int64_t lines, double divisor) {
    if (divisor == 1) return;
    for (std::int64_t i = 0; i < kParts * lines; i += kLanes<Reals>) {
      double* sums = reals(states) + i;
      hn::StoreU(hn::Div(hn::LoadU(Reals(), sums), hn::Set(Reals(), divisor)), Reals(), sums);
    }
  }

  static void take_logarithms(States states, std::int64_t lines, double /*divisor*/) {
    for (std::int64_t line = 0; line < lines; line += kLanes<Reals>) {
      hn::StoreU(Vector<C>::result(Vector<C>::load(states, line)), Reals(), reals(states) + line);
    }
  }

  // Overflow in a regrouped sum never goes away, so it shows in the total. A guard leaves a NaN.
  static std::int64_t next_doubt(States states, std::int64_t line, std::int64_t lines) {
    std::int64_t i = kParts * line;
    for (; i + 4 * kLanes<Reals> <= kParts * lines; i += 4 * kLanes<Reals>) {
      const auto at = [&](int k) OPSEL_INLINE_LAMBDA {
        return hn::LoadU(Reals(), reals(states) + i + k * kLanes<Reals>);
      };
      if (!hn::AllTrue(Reals(),
                       hn::IsFinite(hn::Add(hn::Add(at(0), at(1)), hn::Add(at(2), at(3))))))
        break;
    }
    for (; i < kParts * lines; i += kLanes<Reals>) {
      const auto values = hn::LoadN(Reals(), reals(states) + i, kParts * lines - i);
      const auto doubts =
          std::is_same_v<C, GuardedProd> ? hn::IsNaN(values) : hn::Not(hn::IsFinite(values));
      if (!hn::AllFalse(Reals(), doubts)) {
        return (i + static_cast<std::int64_t>(hn::FindKnownFirstTrue(Reals(), doubts))) / kParts;
      }
    }
    return lines;
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
