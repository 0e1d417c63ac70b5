// What the methods of reductions are built from. A method says how its Combiner's states take in a
// block of one line, and a strip of several. If it has a folding for Short lines, it also takes in
// a term that has a line's total in each lane.
#if defined(OPSEL_DNN_CPU_FOLD_FOLDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_FOLD_FOLDING_INL_H_
#undef OPSEL_DNN_CPU_FOLD_FOLDING_INL_H_
#else
#define OPSEL_DNN_CPU_FOLD_FOLDING_INL_H_
#endif

#include <algorithm>
#include <array>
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
    // The hardware does not follow masked loads at all.
    prefetch_run<kStep>(x, i + kPrefetchBytes / sizeof(T));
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
      prefetch_run<kGroup * kStep>(x, i * pitch + ahead);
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
  std::int64_t ahead;
  Count count;
};

// Continues C's 64-bit states with partial ones, whose planes may be half as wide.
template <class C, class... V>
HWY_INLINE void merge_into(States states, V... partial) {
  using Op = Vector<C>;
  const typename Op::D d;
  const auto merge = [&](std::int64_t line, typename Op::State later) OPSEL_INLINE_LAMBDA {
    Op::store(states, line, Op::combine(Op::load(states, line), later));
  };
  if constexpr (((sizeof(hn::TFromV<V>) == 4) && ...)) {
    merge(0, {hn::PromoteLowerTo(d, partial)...});
    merge(kLanes<typename Op::D>, {hn::PromoteUpperTo(d, partial)...});
  } else {
    merge(0, {partial...});
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
