// The ways in which a scan holds what came before, while it works in vectors.
#if defined(OPSEL_DNN_CPU_SCAN_CARRIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SCAN_CARRIES_INL_H_
#undef OPSEL_DNN_CPU_SCAN_CARRIES_INL_H_
#else
#define OPSEL_DNN_CPU_SCAN_CARRIES_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/lines-inl.h"
#include "dnn/cpu/scan/guards-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// A carry is entered from the states of a Combiner, and left to them again after at most kBlock
// elements. In between, the scan combines lift(x) into `running` as Op does, and writes result().
// If kMayFail, its `guard` judges each step, and those that it refuses go to a Fallback, up to the
// next multiple of kCarefulRun.
template <class Outer, class C>
struct Carry {
  using Combiner = Outer;
  using Op = Vector<C>;
  using D = typename Op::D;
  using V = typename Op::V;
  using State = typename Op::State;
  using Positions = hn::Vec<hn::RebindToSigned<D>>;
  using Fallback = void;  // The defining loop.
  static constexpr bool kMayFail = true;
  static constexpr bool kTakesLogarithms = false;
  static constexpr std::int64_t kBlock = 32 * kLanes<D>;
  static constexpr std::int64_t kCarefulRun = 16;

  static HWY_INLINE State lift(V x, Positions positions) { return Op::lift(x, positions); }
  static HWY_INLINE V result(const State& state) { return Op::result(state); }

  State running;
};

// The lanes hold C's own states.
template <class C>
struct Direct : Carry<C, C> {
  using Op = Vector<C>;
  static constexpr bool kMayFail = false;
  static constexpr std::int64_t kBlock = std::int64_t{1} << 60;

  template <class Lines>
  HWY_INLINE void enter(Lines lines) {
    this->running = Op::each_plane(
        [&](int i) OPSEL_INLINE_LAMBDA { return lines.read(typename Op::D(), i, AsItIs()); });
  }
  template <class Lines>
  HWY_INLINE void leave(Lines lines) const {
    for (int i = 0; i < Op::kPlanes; ++i) lines.update(i, this->running[i], AsItIs());
  }
};

// These two go along a line in f64, where a subtree may leave the range though the loop does not.
struct FiniteSum : Direct<Sum<double>> {
  static constexpr bool kMayFail = true;
  Finite<double> guard;
};

struct WindowedProd : Direct<Prod<double>> {
  static constexpr bool kMayFail = true;
  static constexpr std::int64_t kBlock = kFoldBlock;

  HWY_INLINE void enter(OneLine<double> line) {
    Direct::enter(line);
    const double size = std::abs(line.value(0));
    // A product that is stuck at zero, infinity or NaN must stay so.
    if (!std::isnormal(size)) return guard.allow_only(size);
    // Products fall more often than they rise.
    const auto exponent = std::bit_cast<std::int64_t>(size) >> 52;
    guard.open(std::clamp<std::int64_t>(exponent - 400, 1, 2047 - 512), 512);
  }

  Window<double> guard;
};

// A sum in f32 lanes that does not drift. The f64 carry is split in two: results are the high part
// plus a running sum that starts from the low part. The next high part is then the last result, to
// the bit, so sums stay monotone and flat from block to block.
struct SplitSum : Carry<Sum<double>, Sum<float>> {
  using Fallback = Direct<Sum<double>>;
  static constexpr std::int64_t kCarefulRun = kBlock;

  template <class Wide>
  static HWY_INLINE hn::Vec<Wide> high_part(Wide d, hn::Vec<Wide> sum) {
    return to_lanes<float>(d, from_lanes<float>(d, sum));
  }

  template <class Lines>
  HWY_INLINE void enter(Lines lines) {
    high = lines.read(D(), 0, AsItIs());
    running = {lines.read(D(), 0, [](auto d, auto sum) OPSEL_INLINE_LAMBDA {
      // Cut short, since a low part that was rounded up to half a unit could move the high one.
      const auto kept = hn::Set(hn::RebindToSigned<decltype(d)>(), -(std::int64_t{1} << 29));
      return hn::And(hn::Sub(sum, high_part(d, sum)), hn::BitCast(d, kept));
    })};
  }
  template <class Lines>
  HWY_INLINE void leave(Lines lines) const {
    lines.update(0, high, AsItIs());
    lines.update(0, running[0], Plus());
  }
  HWY_INLINE V result(const State& state) const { return hn::Add(high, state[0]); }

  Finite<float> guard;
  V high;
};

// No block of f16 overflows f32, so only a carry or an element that is not finite can spoil a sum.
// Where masks make guards cheap, nothing is gained by knowing.
template <class Carry, class T>
constexpr bool kCannotOverflow =
    !kHasMaskRegisters && std::is_same_v<Carry, SplitSum> && std::is_same_v<T, F16>;

// A product of halves along a line, in f32 lanes that start from 1.
struct ScaledProd : Carry<Prod<double>, Prod<float>> {
  using Fallback = WindowedProd;
  static constexpr std::int64_t kCarefulRun = kBlock;

  HWY_INLINE void enter(OneLine<double> line) {
    scale = line.read(D(), 0, AsItIs());
    running = {hn::Set(D(), 1)};
    const double size = std::abs(line.value(0));
    if (size >= FLT_MIN && size <= FLT_MAX) return guard.open(127 - 64, 128);
    if (size == 0) return guard.open(0, 128);
    // The scale does not fit. No half is this small, so the first step fails.
    guard.allow_only(FLT_TRUE_MIN);
  }
  HWY_INLINE void leave(OneLine<double> line) const { line.update(0, running[0], Times()); }
  HWY_INLINE V result(const State& state) const { return hn::Mul(scale, state[0]); }

  V scale;
  Window<float> guard;
};

// A log-sum-exp as a running sum of exponentials, at one exp and one log for each element. The
// shift stays put until an element is so far above it that their difference would lose precision.
template <class L, class Careful = void>
struct ShiftedLog : Carry<LogSumExp<double>, Sum<L>> {
  using Base = Carry<LogSumExp<double>, Sum<L>>;
  using typename Base::D;
  using typename Base::State;
  using typename Base::V;
  using Fallback = Careful;
  static constexpr bool kTakesLogarithms = true;
  static constexpr L kMargin = std::is_same_v<L, float> ? 30 : 16;

  // Before anything is summed any finite shift will do, and the first element is an exact one.
  template <class Lines>
  static HWY_INLINE void seed(Lines lines, V first) {
    lines.update(0, hn::IfThenElse(hn::IsFinite(first), first, hn::Neg(hn::Inf(D()))), AsItIs());
  }
  template <class Lines>
  HWY_INLINE void enter(Lines lines) {
    shift = lines.read(D(), 0, AsItIs());
    sum = lines.read(D(), 1, AsItIs());
    this->running = {hn::Zero(D())};
    // A NaN in the sum reaches the limit, and nothing is sound.
    guard.limit = hn::MulAdd(sum, hn::Zero(D()), hn::Add(shift, hn::Set(D(), kMargin)));
  }
  template <class Lines>
  HWY_INLINE void leave(Lines lines) const {
    lines.update(1, this->running[0], Plus());
  }
  HWY_INLINE State lift(V x, typename Base::Positions /*positions*/) const {
    return {exp_bounded(D(), hn::Sub(x, shift))};
  }
  HWY_INLINE V result(const State& state) const {
    const V total = hn::Add(sum, state[0]);
    return hn::IfThenElse(hn::Gt(total, hn::Zero(D())), hn::Add(shift, log_bounded(D(), total)),
                          hn::Neg(hn::Inf(D())));
  }

  V shift;
  V sum;
  AtMost<L> guard;
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
