// The ways in which a reduction takes in its elements.
#if defined(OPSEL_DNN_CPU_FOLD_METHODS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_METHODS_INL_H_
#undef OPSEL_DNN_CPU_FOLD_METHODS_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_METHODS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// Halves are computed in f32, and other types in themselves.
template <class T>
using LaneOf = std::conditional_t<hwy::IsSpecialFloat<T>(), float, T>;

struct Unchanged {
  template <class V>
  HWY_INLINE V operator()(V x, int /*vector*/) const {
    return x;
  }
};

// A folding turns vectors of elements into terms, and combines terms lane by lane. This one
// combines map(x, vector) as C does, where `vector` tells apart those that lie side by side.
template <class C, class Map = Unchanged>
struct Mapped : Vector<C> {
  using typename Vector<C>::D;
  using Term = hn::Vec<D>;

  template <class T, class Count>
  HWY_INLINE Term term(const T* x, Count count, int vector = 0) const {
    const Term mapped = map(load_as(D(), x, count), vector);
    if constexpr (std::is_same_v<Count, Whole>) {
      return mapped;
    } else {
      return hn::IfThenElse(hn::FirstN(D(), count), mapped, Vector<C>::identity());
    }
  }

  // Combines neighbouring lanes: those of `first` into the lower half, and of `second` the upper.
  static HWY_INLINE Term in_pairs(Term first, Term second) {
    return Vector<C>::apply(hn::ConcatEven(D(), second, first), hn::ConcatOdd(D(), second, first));
  }

  Map map;
};

template <class C, class Map>
HWY_INLINE Mapped<C, Map> mapped(Map map) {
  return {{}, map};
}

// Further ahead than the hardware looks, and past the ends of pages, where it stops.
inline constexpr std::int64_t kPrefetchBytes = 2048;

// Folds a contiguous run into one term, through four that hide the latency.
template <class Folding, class T>
HWY_INLINE auto fold_run(const Folding& folding, const T* x, std::int64_t count) {
  constexpr std::int64_t kStep = kLanes<typename Folding::D>;
  auto folded = Folding::identity();
  std::int64_t i = 0;
  if (count >= 4 * kStep) {
    std::array parts = {folded, folded, folded, folded};
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      prefetch_run<4 * kStep>(x, i + kPrefetchBytes / sizeof(T));
      unrolled<4>([&](int k) OPSEL_INLINE_LAMBDA {
        parts[k] = Folding::apply(parts[k], folding.term(x + i + k * kStep, Whole()));
      });
    }
    folded = Folding::apply(Folding::apply(parts[0], parts[1]), Folding::apply(parts[2], parts[3]));
  }
  for (; i < count; i += kStep) {
    folded = Folding::apply(folded, folding.term(x + i, std::min(kStep, count - i)));
  }
  return folded;
}

// A few elements of kGroup vectors of lines.
template <class T, int kGroup, class Count>
struct Strip {
  static constexpr int kVectors = kGroup;

  // Gives a term for each vector, continued from start(vector).
  template <class Folding, class Start>
  HWY_INLINE auto fold(const Folding& folding, Start start) const {
    constexpr std::int64_t kStep = kLanes<typename Folding::D>;
    std::array<typename Folding::Term, kGroup> folded;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA { folded[k] = start(k); });
    for (std::int64_t i = 0; i < length; ++i) {
      prefetch_run<kGroup * kStep>(x, (i + length) * pitch);
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        folded[k] = Folding::apply(folded[k], folding.term(x + i * pitch + k * kStep, count, k));
      });
    }
    return folded;
  }

  template <class Folding>
  HWY_INLINE auto fold(const Folding& folding) const {
    return fold(folding, [](int /*vector*/) OPSEL_INLINE_LAMBDA { return Folding::identity(); });
  }

  const T* x;
  std::int64_t pitch;
  std::int64_t length;
  Count count;
};

// Continues C's f64 states with partial ones, whose planes may be f32.
template <class C, class... V>
HWY_INLINE void merge_into(States states, V... partial) {
  using Op = Vector<C>;
  const typename Op::D d;
  const auto merge = [&](std::int64_t line, typename Op::State later) OPSEL_INLINE_LAMBDA {
    Op::store(states, line, Op::combine(Op::load(states, line), later));
  };
  if constexpr ((std::is_same_v<hn::TFromV<V>, float> && ...)) {
    merge(0, {hn::PromoteLowerTo(d, partial)...});
    merge(kLanes<typename Op::D>, {hn::PromoteUpperTo(d, partial)...});
  } else {
    merge(0, {partial...});
  }
}

// A method says how its Combiner's states take in a block of one line, and a strip of several. If
// it has a folding for Short lines, it also takes in a term that has a line's total in each lane.
// This one folds in lanes as C does. If the states are wider, they keep a sum's error from growing.
template <class Outer, class C = Outer, class Map = Unchanged>
struct Plain {
  using Combiner = Outer;
  using Folding = Mapped<C, Map>;
  using D = typename Folding::D;
  using State = typename Combiner::State;
  static constexpr bool kWidens = !std::is_same_v<State, typename C::State>;
  static constexpr std::int64_t kBlock = std::is_integral_v<State> ? 1 << 20 : kFoldBlock;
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

// The extremum of halves of type T, as that of 16-bit keys: twice the lanes, and no test for NaN.
// Keys are in the order of the values, then turned so that NaNs of both signs lie at the winning
// end.
template <class T, bool kIsMax>
struct HalfKeys : Extremum<std::int16_t, kIsMax> {
  static constexpr int kNans = std::is_same_v<T, BF16> ? 0x7f : 0x3ff;
  static constexpr std::int16_t kTurn = kIsMax ? -kNans : kNans;

  template <class V>
  HWY_INLINE V operator()(V bits, int /*vector*/) const {
    const hn::DFromV<V> d;
    const V ordered = hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(d, 0x7fff)));
    return hn::Add(ordered, hn::Set(d, kTurn));
  }
  static std::int16_t result(std::int16_t key) {
    const auto ordered = static_cast<std::int16_t>(key - kTurn);
    return static_cast<std::int16_t>(ordered ^ (ordered >> 15 & 0x7fff));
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

// A product, and its growth: the product of the factors above 1. No subset of the factors
// multiplies to more than the growth, nor to less than the product over the growth.
template <class L>
struct Growing {
  using D = hn::ScalableTag<L>;
  struct Term {
    hn::Vec<D> product;
    hn::Vec<D> growth;
  };

  static HWY_INLINE Term identity() { return {hn::Set(D(), 1), hn::Set(D(), 1)}; }
  static HWY_INLINE Term apply(Term earlier, Term later) {
    return {hn::Mul(earlier.product, later.product), hn::Mul(earlier.growth, later.growth)};
  }
  template <class T, class Count>
  HWY_INLINE Term term(const T* x, Count count) const {
    const auto factor = in_register(Mapped<Prod<L>>().term(x, count));
    return {factor, hn::Max(hn::Abs(factor), hn::Set(D(), 1))};
  }

  static HWY_INLINE Term in_pairs(Term first, Term second) {
    using Products = Mapped<Prod<L>>;
    return {Products::in_pairs(first.product, second.product),
            Products::in_pairs(first.growth, second.growth)};
  }

  // The lanes in which no subset left the range: its exponents' sizes are at most kReach.
  static constexpr double kReach = 120;
  static HWY_INLINE hn::Mask<D> is_in_range(Term term) {
    return hn::And(hn::Gt(hn::Abs(term.product), hn::Set(D(), 0x1p-60)),
                   hn::Lt(term.growth, hn::Set(D(), 0x1p60)));
  }

  static HWY_INLINE GuardedProd::State total(Vector<Prod<double>>::V products, hn::Vec<D> growth) {
    const double product = Vector<Prod<double>>::total(products);
    const double largest = GuardedProd::exponent_size(hn::ReduceMax(D(), growth)) + 1;
    return {product, kLanes<D> * largest + GuardedProd::exponent_size(product)};
  }
};

// The same for bf16, two to a lane: sizes compare as integers, and widening is a shift or a mask.
struct GrowingPairs : Growing<float> {
  using D = hn::ScalableTag<std::int16_t>;

  template <class Count>
  HWY_INLINE Term term(const BF16* x, Count count) const {
    const auto one = hn::Set(D(), 0x3f80);
    auto bits = in_register(load_as(D(), reinterpret_cast<const std::int16_t*>(x), count));
    if constexpr (!std::is_same_v<Count, Whole>)
      bits = hn::IfThenElse(hn::FirstN(D(), count), bits, one);
    const auto product = [](hn::Vec<D> halves) OPSEL_INLINE_LAMBDA {
      const auto pairs = hn::BitCast(hn::ScalableTag<BF16>(), halves);
      return hn::Mul(hn::PromoteEvenTo(Growing::D(), pairs), hn::PromoteOddTo(Growing::D(), pairs));
    };
    return {product(bits), product(hn::Max(hn::And(bits, hn::Set(D(), 0x7fff)), one))};
  }
};

// The same with the product in f64, for factors of type T. The growth needs no such precision.
template <class T>
struct GrowingWide {
  using Narrow = Growing<LaneOf<T>>;
  using D = typename Narrow::D;
  using Wide = Mapped<Prod<double>>;
  struct Term {
    Wide::Term product;
    hn::Vec<D> growth;
  };

  static HWY_INLINE Term identity() { return {Wide::identity(), hn::Set(D(), 1)}; }
  static HWY_INLINE Term apply(Term earlier, Term later) {
    return {hn::Mul(earlier.product, later.product), hn::Mul(earlier.growth, later.growth)};
  }
  template <class Count>
  HWY_INLINE Term term(const T* x, Count count) const {
    const auto [factors, growth] = Narrow().term(x, count);
    if constexpr (std::is_same_v<T, double>) {
      return {factors, growth};
    } else if constexpr (std::is_same_v<Count, Whole>) {
      return {hn::Mul(Wide().term(x, count), Wide().term(x + kLanes<Wide::D>, count)), growth};
    } else {
      return {
          hn::Mul(hn::PromoteLowerTo(Wide::D(), factors), hn::PromoteUpperTo(Wide::D(), factors)),
          growth};
    }
  }
};

// The defining loop of a product, which also notes whether it ever strays from 1 by 2^kReach.
struct Watched {
  using Factors = Mapped<Prod<double>>;
  using D = Factors::D;
  using DI = hn::RebindToSigned<D>;
  static constexpr std::int64_t kReach = 256;
  struct Term {
    hn::Vec<D> product;
    hn::Vec<DI> exponents;  // The union of their bits, counted from -kReach.
  };

  template <class T, class Count>
  HWY_INLINE hn::Vec<D> term(const T* x, Count count, int /*vector*/) const {
    return Factors().term(x, count);
  }
  static HWY_INLINE Term apply(Term earlier, hn::Vec<D> factors) {
    const auto product = hn::Mul(earlier.product, factors);
    const auto from_lowest =
        hn::Sub(hn::BitCast(DI(), product), hn::Set(DI(), (1023 - kReach) << 52));
    return {product, hn::Or(earlier.exponents, from_lowest)};
  }
  static HWY_INLINE hn::Vec<D> reach(Term term) {
    const auto outside = hn::And(term.exponents, hn::Set(DI(), (2048 - 2 * kReach) << 52));
    return hn::IfThenElse(hn::RebindMask(D(), hn::Eq(outside, hn::Zero(DI()))),
                          hn::Set(D(), kReach), hn::Inf(D()));
  }
};

template <class T>
struct GuardedProduct {
  using D = Watched::D;
  static constexpr int kGroup = 4;
  using Combiner = GuardedProd;
  using State = GuardedProd::State;
  static constexpr std::int64_t kBlock = longest_block(sizeof(T));

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    using Planes = VectorState<GuardedProd>;
    const auto folded = strip.fold(Watched(), [&](int k) OPSEL_INLINE_LAMBDA {
      return Watched::Term{Planes::load(states, k * kLanes<D>)[0], hn::Zero(Watched::DI())};
    });
    unrolled<Strip::kVectors>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto reach = hn::Max(Planes::load(states, k * kLanes<D>)[1], Watched::reach(folded[k]));
      Planes::store(states, k * kLanes<D>, {folded[k].product, reach});
    });
  }

  static HWY_INLINE State take_block(State state, const T* x, std::int64_t count) {
    if constexpr (hwy::IsSpecialFloat<T>()) {
      // Lanes of f32 are precise enough for halves, if none of them left its range on the way.
      const Growing<float>::D d;
      using Folding = std::conditional_t<std::is_same_v<T, BF16>, GrowingPairs, Growing<float>>;
      const auto term = fold_run(Folding(), x, count);
      const bool is_in_range = hn::AllTrue(d, Growing<float>::is_in_range(term));
      const Vector<Prod<double>>::D wide;
      const auto products =
          hn::Mul(hn::PromoteLowerTo(wide, term.product), hn::PromoteUpperTo(wide, term.product));
      const State regrouped =
          GuardedProd::combine(state, Growing<float>::total(products, term.growth));
      if ((is_in_range || state.value == 0) && !std::isnan(regrouped.value)) return regrouped;
    }
    const auto [products, growth] = fold_run(GrowingWide<T>(), x, count);
    const State regrouped =
        GuardedProd::combine(state, Growing<LaneOf<T>>::total(products, growth));
    if (HWY_LIKELY(!std::isnan(regrouped.value) || std::isnan(state.value))) return regrouped;
    for (std::int64_t i = 0; i < count; ++i) {
      state = GuardedProd::times(state, hwy::ConvertScalarTo<LaneOf<T>>(x[i]));
    }
    return state;
  }

  static HWY_NOINLINE State take_again(State state, const T* x, std::int64_t count) {
    return take_block(state, x, count);
  }

  // A short line has too few roundings to need wider lanes.
  using Short = Growing<LaneOf<T>>;

  static HWY_INLINE void take_totals(States states, typename Short::Term totals, const T* x,
                                     const Tile& tile, std::int64_t lines) {
    const typename Short::D d;
    if (tile.position == 0 && lines == kLanes<decltype(d)> &&
        hn::AllTrue(d, Short::is_in_range(totals))) {
      // Nothing came before, so there is no range to leave.
      merge_into<Prod<double>>(states, totals.product);
      std::fill_n(states.plane<double>(1), kLanes<decltype(d)>, Short::kReach);
      return;
    }
    std::array<LaneOf<T>, kLanes<decltype(d)>> products;
    hn::StoreU(hn::IfThenElse(Short::is_in_range(totals), totals.product, hn::NaN(d)), d,
               products.data());
    for (std::int64_t line = 0; line < lines; ++line) {
      const State before = StatesOf<GuardedProd>::load(states, line);
      State after = GuardedProd::combine(before, {products[line], Short::kReach});
      if (HWY_UNLIKELY(std::isnan(after.value))) {
        after = take_again(before, x + line * tile.pitch[kFoldX], tile.length);
      }
      StatesOf<GuardedProd>::store(states, line, after);
    }
  }
};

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

  static HWY_INLINE Combiner::State take_block(Combiner::State state, const L* x,
                                               std::int64_t count) {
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
    const auto shifts = strip.fold(Largest());
    const auto sums = strip.fold(mapped<Sum<L>>(
        [&](V v, int k) OPSEL_INLINE_LAMBDA { return exp_bounded(D(), hn::Sub(v, shifts[k])); }));
    for (int k = 0; k < Strip::kVectors; ++k) {
      merge_into<Combiner>(states.from(k * kLanes<D>), shifts[k],
                           hn::Max(sums[k], hn::Set(D(), 1)));
    }
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
