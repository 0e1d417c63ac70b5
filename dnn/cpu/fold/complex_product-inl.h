// The method of complex products.
#if defined(OPSEL_DNN_CPU_FOLD_COMPLEX_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_COMPLEX_PRODUCT_INL_H_
#undef OPSEL_DNN_CPU_FOLD_COMPLEX_PRODUCT_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_COMPLEX_PRODUCT_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/folding-inl.h"
#include "dnn/cpu/fold/guarded_prod.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// A product in f64 lanes, and its growth: the product of the factors' squared sizes above 1.
struct GrowingComplex {
  using D = hn::ScalableTag<double>;
  using V = hn::Vec<D>;
  struct Term {
    V real;
    V imaginary;
    V growth;
  };

  static HWY_INLINE V norm(V real, V imaginary) {
    return hn::MulAdd(real, real, hn::Mul(imaginary, imaginary));
  }
  static HWY_INLINE Term factors(V real, V imaginary) {
    return {real, imaginary, hn::Max(norm(real, imaginary), hn::Set(D(), 1))};
  }
  static HWY_INLINE Term identity() { return {hn::Set(D(), 1), hn::Zero(D()), hn::Set(D(), 1)}; }
  static HWY_INLINE Term apply(Term earlier, Term later) {
    return {hn::NegMulAdd(earlier.imaginary, later.imaginary, hn::Mul(earlier.real, later.real)),
            hn::MulAdd(earlier.imaginary, later.real, hn::Mul(earlier.real, later.imaginary)),
            hn::Mul(earlier.growth, later.growth)};
  }

  template <class L, class Count>
  HWY_INLINE Term term(const std::complex<L>* x, Count count, int /*vector*/ = 0) const {
    const auto half = [&](std::int64_t first) OPSEL_INLINE_LAMBDA {
      const L* parts = reinterpret_cast<const L*>(x) + first;
      if constexpr (std::is_same_v<Count, Whole>) {
        return load_as(D(), parts, count);
      } else {
        const std::int64_t used = std::clamp<std::int64_t>(2 * count - first, 0, kLanes<D>);
        return hn::IfThenElse(hn::FirstN(D(), used), load_as(D(), parts, used),
                              hn::Dup128VecFromValues(D(), 1, 0));
      }
    };
    const V lower = half(0);
    const V upper = half(kLanes<D>);
    return factors(hn::ConcatEven(D(), upper, lower), hn::ConcatOdd(D(), upper, lower));
  }

  // An element of each line, where line(i) gives its address.
  template <class Line>
  static HWY_INLINE Term column(Line line) {
    const V even = every_other(D(), line, 0);
    const V odd = every_other(D(), line, 1);
    return factors(hn::InterleaveLower(D(), even, odd), hn::InterleaveUpper(D(), even, odd));
  }

  template <class Tag, class Line>
  static HWY_INLINE hn::Vec<Tag> every_other(Tag d, Line line, int first) {
    if constexpr (kLanes<Tag> == 2) {
      return hn::LoadU(d, reinterpret_cast<const double*>(line(first)));
    } else {
      const hn::Half<Tag> half;
      return hn::Combine(d, every_other(half, line, first + (kLanes<Tag> / 2)),
                         every_other(half, line, first));
    }
  }

  static HWY_INLINE Term in_pairs(Term first, Term second) {
    const D d;
    return apply({hn::ConcatEven(d, second.real, first.real),
                  hn::ConcatEven(d, second.imaginary, first.imaginary),
                  hn::ConcatEven(d, second.growth, first.growth)},
                 {hn::ConcatOdd(d, second.real, first.real),
                  hn::ConcatOdd(d, second.imaginary, first.imaginary),
                  hn::ConcatOdd(d, second.growth, first.growth)});
  }

  static HWY_INLINE void store(Term term, std::complex<double>* to) {
    hn::StoreInterleaved2(term.real, term.imaginary, D(), reinterpret_cast<double*>(to));
  }

  // NaN in the lanes where some of the factors may multiply to far more, or less, than all do.
  static HWY_INLINE Term checked(Term term) {
    const auto is_tame = hn::Lt(term.growth, hn::Set(D(), GuardedComplexProd::kLargestNorm));
    return {hn::IfThenElse(is_tame, term.real, hn::NaN(D())), term.imaginary, term.growth};
  }

  // The test of GuardedComplexProd::combine.
  static HWY_INLINE Term near_one(Term term) {
    constexpr double kLargest = GuardedComplexProd::kLargestNorm;
    const V size = norm(term.real, term.imaginary);
    const auto is_near =
        hn::And(hn::Lt(size, hn::Set(D(), kLargest)), hn::Gt(size, hn::Set(D(), 1 / kLargest)));
    return {hn::IfThenElse(is_near, term.real, hn::NaN(D())), term.imaginary, term.growth};
  }
};

template <class L>
struct ComplexProduct {
  using Combiner = GuardedComplexProd;
  using State = Combiner::State;
  using Short = GrowingComplex;
  using D = Short::D;
  static constexpr std::int64_t kBlock = kFoldBlock;
  static constexpr int kGroup = 4;

  static HWY_INLINE State take_block(State state, const std::complex<L>* x, std::int64_t count) {
    // The loop will do this line again.
    if (std::isnan(state.real())) return state;
    auto term = fold_run(Short(), x, count);
    for (std::int64_t lanes = kLanes<D>; lanes > 1; lanes /= 2) term = Short::in_pairs(term, term);
    term = Short::checked(term);
    return Combiner::combine(state, {hn::GetLane(term.real), hn::GetLane(term.imaginary)});
  }

  // This is the order of the defining loop, so it needs no guard.
  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    auto* products = states.plane<State>();
    const auto folded = strip.fold(Short(), [&](int k) OPSEL_INLINE_LAMBDA {
      return Short().term(products + k * kLanes<D>, Whole());
    });
    unrolled<Strip::kVectors>(
        [&](int k) OPSEL_INLINE_LAMBDA { Short::store(folded[k], products + k * kLanes<D>); });
  }

  static HWY_INLINE void take_totals(States states, Short::Term totals,
                                     const std::complex<L>* /*x*/, const Tile& /*tile*/,
                                     std::int64_t lines) {
    auto* products = states.plane<State>();
    const auto after = Short::apply(Short().term(products, lines), Short::checked(totals));
    if (lines == kLanes<D>) return Short::store(Short::near_one(after), products);
    std::array<State, kLanes<D>> results;
    Short::store(Short::near_one(after), results.data());
    std::copy_n(results.begin(), lines, products);
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
