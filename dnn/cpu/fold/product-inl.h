// The method of real products, which must notice when regrouping leaves the range of f64.
#if defined(OPSEL_DNN_CPU_FOLD_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_PRODUCT_INL_H_
#undef OPSEL_DNN_CPU_FOLD_PRODUCT_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_PRODUCT_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/folding-inl.h"
#include "dnn/cpu/fold/guarded_prod.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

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

// Only factors near 1 keep a long product in range, and they allow a cheaper proof: the union of
// their bits shows that all are below 2, so that n of them grow by less than 2^n.
struct NearOne {
  using D = hn::ScalableTag<float>;
  using Wide = Vector<Prod<double>>;
  struct Term {
    Wide::V product;
    hn::Vec<D> bits;
  };

  static HWY_INLINE Term identity() { return {Wide::identity(), hn::Zero(D())}; }
  static HWY_INLINE Term apply(Term earlier, Term later) {
    return {hn::Mul(earlier.product, later.product), hn::Or(earlier.bits, later.bits)};
  }
  template <class Count>
  HWY_INLINE Term term(const float* x, Count count) const {
    return {GrowingWide<float>().term(x, count).product, load_as(D(), x, count)};
  }

  // NaN unless each run of kFoldBlock factors is small and multiplies to within 2^32 of 1.
  static HWY_INLINE GuardedProd::State total(const float* x, std::int64_t runs) {
    constexpr int kRunReach = 32;
    constexpr double kLaneLimit = 1 << kRunReach / kLanes<Wide::D>;
    const Wide::D d;
    auto products = Wide::identity();
    for (std::int64_t run = 0; run < runs; ++run) {
      const auto [product, bits] = fold_run(NearOne(), x + run * kFoldBlock, kFoldBlock);
      const auto size = hn::Abs(product);
      const auto is_near =
          hn::And(hn::Lt(size, hn::Set(d, kLaneLimit)), hn::Gt(size, hn::Set(d, 1 / kLaneLimit)));
      if (!hn::AllTrue(d, is_near) || !hn::AllTrue(D(), hn::Lt(hn::Abs(bits), hn::Set(D(), 2))))
        return {NAN, 0};
      products = hn::Mul(products, product);
    }
    return {Wide::total(products), static_cast<double>(kFoldBlock + runs * kRunReach)};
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
  static constexpr std::int64_t kBlock = hwy::IsSpecialFloat<T>() ? 2 * kFoldBlock : 4 * kFoldBlock;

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
    } else if constexpr (std::is_same_v<T, float>) {
      if (count == kBlock) {
        const State regrouped = GuardedProd::combine(state, NearOne::total(x, kBlock / kFoldBlock));
        if (!std::isnan(regrouped.value)) return regrouped;
      }
    }
    const auto [products, growth] = fold_run(GrowingWide<T>(), x, count);
    const State regrouped =
        GuardedProd::combine(state, Growing<LaneOf<T>>::total(products, growth));
    if (HWY_LIKELY(!std::isnan(regrouped.value) || std::isnan(state.value))) return regrouped;
    if (count > kFoldBlock) {
      // Fewer factors have less room to grow.
      for (std::int64_t i = 0; i < count; i += kFoldBlock) {
        state = take_again(state, x + i, std::min(kFoldBlock, count - i));
      }
      return state;
    }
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

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
