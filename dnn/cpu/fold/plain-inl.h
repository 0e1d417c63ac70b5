// The methods of sums, extrema and integer products, which any grouping suits.
#if defined(OPSEL_DNN_CPU_FOLD_PLAIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_PLAIN_INL_H_
#undef OPSEL_DNN_CPU_FOLD_PLAIN_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_PLAIN_INL_H_
#endif

#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/folding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// Folds in lanes as C does. If the states are wider, they keep a sum's error from growing,
// or its lanes from wrapping.
template <class Outer, class C = Outer, class Map = Unchanged>
struct Plain {
  using Combiner = Outer;
  using Folding = Mapped<C, Map>;
  using D = typename Folding::D;
  using State = typename Combiner::State;
  static constexpr bool kWidens = !std::is_same_v<State, typename C::State>;
  static constexpr std::int64_t kBlock = !std::is_integral_v<State> ? kFoldBlock
                                         : kWidens                  ? 1 << 15
                                                                    : 1 << 20;
  static constexpr int kGroup = 4;

  template <class T>
  static HWY_INLINE State take_block(State state, const T* x, std::int64_t count) {
    return Combiner::combine(state, Folding::total(fold_run(Folding(), x, count)));
  }

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    // Without widening, this is the order of the defining loop.
    const auto folded = strip.fold(Folding(), [&](int k) OPSEL_INLINE_LAMBDA {
      return kWidens ? Folding::identity() : Folding::load(states, k * kLanes<D>)[0];
    });
    unrolled<Strip::kVectors>([&](int k) OPSEL_INLINE_LAMBDA {
      if constexpr (kWidens) {
        merge_into<Combiner>(states.from(k * kLanes<D>), folded[k]);
      } else {
        Folding::store(states, k * kLanes<D>, {folded[k]});
      }
    });
  }

  using Short = Folding;

  template <class T>
  static HWY_INLINE void take_totals(States states, hn::Vec<D> totals, const T* /*x*/,
                                     const Tile& /*tile*/, std::int64_t lines) {
    totals = hn::IfThenElse(hn::FirstN(D(), lines), totals, Folding::identity());
    if constexpr (kWidens) {
      merge_into<Combiner>(states, totals);
    } else {
      Folding::store(states, 0, Folding::combine(Folding::load(states, 0), {totals}));
    }
  }
};

// Along a line, bf16 goes two to a lane, where widening is a shift or a mask.
struct PairedSum : Plain<Sum<double>, Sum<float>> {
  struct Pairs : Vector<Sum<float>> {
    using D = hn::ScalableTag<BF16>;

    template <class Count>
    HWY_INLINE V term(const BF16* x, Count count) const {
      const auto pairs = in_register(load_as(D(), x, count));
      return hn::Add(hn::PromoteEvenTo(Folding::D(), pairs), hn::PromoteOddTo(Folding::D(), pairs));
    }
  };
  static constexpr std::int64_t kBlock = 2 * kFoldBlock;

  static HWY_INLINE double take_block(double state, const BF16* x, std::int64_t count) {
    return state + Pairs::total(fold_run(Pairs(), x, count));
  }
};

// The same across lines, where a vector of bf16 holds the even lines and the odd ones.
struct PairedColumnSum {
  using D = hn::ScalableTag<BF16>;
  using Wide = hn::ScalableTag<float>;
  struct Term {
    hn::Vec<Wide> even;
    hn::Vec<Wide> odd;
  };
  static constexpr int kGroup = 4;

  static HWY_INLINE Term identity() { return {hn::Zero(Wide()), hn::Zero(Wide())}; }
  static HWY_INLINE Term apply(Term earlier, Term later) {
    return {hn::Add(earlier.even, later.even), hn::Add(earlier.odd, later.odd)};
  }
  template <class Count>
  HWY_INLINE Term term(const BF16* x, Count count, int /*vector*/) const {
    const auto pairs = in_register(load_as(D(), x, count));
    return {hn::PromoteEvenTo(Wide(), pairs), hn::PromoteOddTo(Wide(), pairs)};
  }

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    const auto folded = strip.fold(PairedColumnSum());
    unrolled<Strip::kVectors>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto [even, odd] = folded[k];
      const States first = states.from(k * kLanes<D>);
      merge_into<Sum<double>>(first, hn::InterleaveWholeLower(Wide(), even, odd));
      merge_into<Sum<double>>(first.from(kLanes<Wide>),
                              hn::InterleaveWholeUpper(Wide(), even, odd));
    });
  }
};

// The extremum of reals of type T, as that of integer keys: no test for NaN to wait for, and twice
// the lanes for halves. Keys are in the order of the values, then turned so that NaNs of both signs
// lie at the winning end.
template <class T, bool kIsMax>
struct Keys {
  using Key = hwy::SignedFromSize<sizeof(T)>;
  using D = hn::ScalableTag<Key>;
  using V = hn::Vec<D>;
  static constexpr auto kNans = static_cast<Key>(hwy::MantissaMask<T>());
  static constexpr Key kTurn = kIsMax ? -kNans : kNans;

  // Reverses the order of the negative values.
  static HWY_INLINE V mirrored(V bits) {
    return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(D(), hwy::LimitsMax<Key>())));
  }
  HWY_INLINE V operator()(V bits, int /*vector*/) const {
    return hn::Add(mirrored(in_register(bits)), hn::Set(D(), kTurn));
  }

  // Turns keys back into reals.
  static void finish(States states, std::int64_t lines, double /*divisor*/) {
    for (std::int64_t line = 0; line < lines; line += kLanes<D>) {
      Key* keys = states.plane<Key>() + line;
      hn::StoreU(mirrored(hn::Sub(hn::LoadU(D(), keys), hn::Set(D(), kTurn))), D(), keys);
    }
  }
};

// Along a line only: across lines, a complex sum is two real ones.
template <class L>
struct ComplexSum {
  using Combiner = Sum<std::complex<double>>;
  static constexpr std::int64_t kBlock = kFoldBlock / 2;

  static HWY_INLINE std::complex<double> take_block(std::complex<double> state,
                                                    const std::complex<L>* x, std::int64_t count) {
    return state + total(fold_run(Mapped<Sum<L>>(), reinterpret_cast<const L*>(x), 2 * count));
  }

  template <class V>
  static HWY_INLINE std::complex<double> total(V sums) {
    const hn::DFromV<V> d;
    if constexpr (hn::MaxLanes(d) == 2) {
      return {hn::GetLane(sums), hn::GetLane(hn::Reverse2(d, sums))};
    } else {
      const hn::Half<decltype(d)> half;
      return total(hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
    }
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
