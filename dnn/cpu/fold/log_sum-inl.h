// The method of log-sum-exp.
#if defined(OPSEL_DNN_CPU_FOLD_LOG_SUM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_LOG_SUM_INL_H_
#undef OPSEL_DNN_CPU_FOLD_LOG_SUM_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_LOG_SUM_INL_H_
#endif

#include <cmath>
#include <cstdint>

#include "dnn/cpu/fold/folding-inl.h"
#include "dnn/cpu/fold/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// One pass finds the largest element, and another sums exponentials relative to it. An infinity
// leaves a NaN of itself, which counts as nothing, so the largest element's 1 is put back.
template <class L>
struct ShiftedSum {
  using Combiner = LogSumExp<double>;
  using Largest = Mapped<Extremum<L, true>>;
  using D = hn::ScalableTag<L>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kBlock = kFoldBlock;
  static constexpr int kGroup = 4;
  // A shift moves only by a margin, so that the roundings of rescaled sums fade and do not add up.
  static constexpr L kMargin = 4;

  template <class T>
  static HWY_INLINE Combiner::State take_block(Combiner::State state, const T* x,
                                               std::int64_t count) {
    if (!kHasMaskRegisters && std::isfinite(state.shift)) {
      // The shift so far mostly serves, which saves the first pass. A NaN shows where it does not.
      const V shift = hn::Set(D(), static_cast<L>(state.shift));
      const auto terms = mapped<Sum<L>>([shift](V v, int /*vector*/) OPSEL_INLINE_LAMBDA {
        const V gap = hn::Sub(v, shift);
        return hn::IfThenElse(hn::Le(gap, hn::Set(D(), kMargin)), exp_bounded(D(), gap),
                              hn::NaN(D()));
      });
      const L sum = terms.total(fold_run(terms, x, count));
      if (!std::isnan(sum)) return {state.shift, state.sum + sum};
    }
    L shift = Largest::total(fold_run(Largest(), x, count));
    // Keeping the shift so far saves rescaling.
    if (state.shift > shift) shift = static_cast<L>(state.shift);
    const auto terms = mapped<Sum<L>>([shift](V v, int /*vector*/) OPSEL_INLINE_LAMBDA {
      return exp_bounded(D(), hn::Sub(v, hn::Set(D(), shift)));
    });
    double sum = terms.total(fold_run(terms, x, count));
    if (!std::isfinite(shift)) sum = std::isnan(shift) ? shift : 1;
    return state.sum == 0 ? Combiner::State{shift, sum} : Combiner::combine(state, {shift, sum});
  }

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    const D d;
    const V margin = hn::Set(d, kMargin);
    auto shifts = strip.fold(Largest());
    unrolled<Strip::kVectors>([&](int k) OPSEL_INLINE_LAMBDA {
      const ManyLines<double> lines{states.from(k * kLanes<D>)};
      const V before = lines.read(d, 0, AsItIs());
      const auto moves = hn::Or(hn::Gt(shifts[k], hn::Add(before, margin)), hn::IsNaN(shifts[k]));
      shifts[k] = hn::IfThenElse(moves, shifts[k], before);
      if (hn::AllFalse(d, moves)) return;
      const V scale = exp_bounded(d, hn::IfThenElseZero(moves, hn::Sub(before, shifts[k])));
      lines.update(0, shifts[k], AsItIs());
      lines.update(1, scale, Times());
    });
    const auto sums = strip.fold(mapped<Sum<L>>(
        [&](V v, int k) OPSEL_INLINE_LAMBDA { return exp_bounded(D(), hn::Sub(v, shifts[k])); }));
    unrolled<Strip::kVectors>([&](int k) OPSEL_INLINE_LAMBDA {
      const V sum = hn::IfThenElse(hn::IsFinite(shifts[k]), sums[k], hn::Set(d, 1));
      ManyLines<double>{states.from(k * kLanes<D>)}.update(1, sum, Plus());
    });
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
