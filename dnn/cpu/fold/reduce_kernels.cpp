// Vector kernels that fold lines into their states: for reductions, and for a blocked scan's
// totals.
#include <algorithm>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/fold/reduce_kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using Freedom = FoldKernels::Freedom;

// Halves are computed in f32, and other types in themselves.
template <class T>
using LaneOf = std::conditional_t<hwy::IsSpecialFloat<T>(), float, T>;

struct Unchanged {
  template <class V>
  HWY_INLINE V operator()(V x, int /*vector*/ = 0) const {
    return x;
  }
};

// Folds map(x) of a contiguous run into one vector, through four that hide the latency.
template <class C, class T, class Map = Unchanged>
HWY_INLINE auto fold_run(const T* x, std::int64_t count, Map map = {}) {
  using Op = Vector<C>;
  const typename Op::D d;
  constexpr std::int64_t kStep = kLanes<typename Op::D>;
  const auto whole = [&](std::int64_t i) HWY_ATTR { return map(load_as(d, x + i, Whole())); };
  auto folded = Op::identity();
  std::int64_t i = 0;
  if (std::is_same_v<Map, Unchanged> && count >= 4 * kStep) {
    std::array parts = {whole(0), whole(kStep), whole(2 * kStep), whole(3 * kStep)};
    for (i = 4 * kStep; i + 4 * kStep <= count; i += 4 * kStep) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) parts[k] = Op::apply(parts[k], whole(i + k * kStep));
    }
    folded = Op::apply(Op::apply(parts[0], parts[1]), Op::apply(parts[2], parts[3]));
  }
  for (; i + kStep <= count; i += kStep) folded = Op::apply(folded, whole(i));
  if (i == count) return folded;
  const auto rest = map(load_as(d, x + i, count - i));
  return hn::IfThenElse(hn::FirstN(d, count - i), Op::apply(folded, rest), folded);
}

// A few elements of kGroup vectors of lines.
template <class T, int kGroup, class Count>
struct Strip {
  static constexpr int kVectors = kGroup;

  // Folds map(x, vector) into `folded`, which has a vector for each of the strip's.
  template <class C, class Vectors, class Map = Unchanged>
  HWY_INLINE void fold_into(Vectors& folded, Map map = {}) const {
    using D = typename Vector<C>::D;
    for (std::int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
      for (int k = 0; k < kGroup; ++k) {
        const auto next = load_as(D(), x + i * pitch + k * kLanes<D>, count);
        folded[k] = Vector<C>::apply(folded[k], map(next, k));
      }
    }
  }

  template <class C, class Map = Unchanged>
  HWY_INLINE auto fold(Map map = {}) const {
    std::array<typename Vector<C>::V, kGroup> folded;
#pragma GCC unroll 4
    for (int k = 0; k < kGroup; ++k) folded[k] = Vector<C>::identity();
    fold_into<C>(folded, map);
    return folded;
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
  const auto merge = [&](std::int64_t line, typename Op::State later) HWY_ATTR {
    Op::store(states, line, Op::combine(Op::load(states, line), later));
  };
  if constexpr ((std::is_same_v<hn::TFromV<V>, float> && ...)) {
    merge(0, {hn::PromoteLowerTo(d, partial)...});
    merge(kLanes<typename Op::D>, {hn::PromoteUpperTo(d, partial)...});
  } else {
    merge(0, {partial...});
  }
}

// A method says how its Combiner's states take in a block of one line, and a strip of several.
// This one is for a function that loses nothing when it runs on in its lanes.
template <class C>
struct Plain {
  using Combiner = C;
  using Lane = typename C::Value;
  static constexpr std::int64_t kBlock = 8 * kFoldBlock;
  static constexpr int kGroup = 4;

  template <class T>
  static HWY_INLINE Lane take_block(Lane state, const T* x, std::int64_t count) {
    return C::combine(state, Vector<C>::total(fold_run<C>(x, count)));
  }

  // In the order of the defining loop.
  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    using Op = Vector<C>;
    constexpr std::int64_t kStep = kLanes<typename Op::D>;
    std::array<typename Op::V, Strip::kVectors> folded;
#pragma GCC unroll 4
    for (int k = 0; k < Strip::kVectors; ++k) folded[k] = Op::load(states, k * kStep)[0];
    strip.template fold_into<C>(folded);
#pragma GCC unroll 4
    for (int k = 0; k < Strip::kVectors; ++k) Op::store(states, k * kStep, {folded[k]});
  }
};

// Short sums in lanes of type L, carried in f64 so that the error does not grow with the length.
template <class L>
struct CarriedSum {
  using Combiner = Sum<double>;
  using Lane = L;
  static constexpr std::int64_t kBlock = kFoldBlock;
  static constexpr int kGroup = 4;

  template <class T>
  static HWY_INLINE double take_block(double state, const T* x, std::int64_t count) {
    return state + Vector<Sum<L>>::total(fold_run<Sum<L>>(x, count));
  }

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    const auto sums = strip.template fold<Sum<L>>();
#pragma GCC unroll 4
    for (int k = 0; k < Strip::kVectors; ++k) {
      merge_into<Combiner>(states.from(k * kLanes<hn::ScalableTag<L>>), sums[k]);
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
    using Op = Vector<Sum<L>>;
    const auto sums = fold_run<Sum<L>>(reinterpret_cast<const L*>(x), 2 * count);
    return state + std::complex<double>(Op::total(hn::OddEven(Op::identity(), sums)),
                                        Op::total(hn::OddEven(sums, Op::identity())));
  }
};

// Across lines it is the defining loop, which keeps no reach: such lines cannot be cut.
struct GuardedProduct : Plain<Prod<double>> {
  using Combiner = GuardedProd;
  using State = GuardedProd::State;
  static constexpr std::int64_t kBlock = kFoldBlock;

  template <class T>
  static HWY_INLINE State take_block(State state, const T* x, std::int64_t count) {
    using D = hn::ScalableTag<LaneOf<T>>;
    const double product = Vector<Prod<double>>::total(fold_run<Prod<double>>(x, count));
    // No part of the block multiplies to more than its factors above 1 do, nor to less than the
    // rest.
    const auto growth = fold_run<Prod<LaneOf<T>>>(
        x, count, [](hn::Vec<D> v) HWY_ATTR { return hn::Max(hn::Abs(v), hn::Set(D(), 1)); });
    const double reach = kLanes<D> * (GuardedProd::exponent_size(hn::ReduceMax(D(), growth)) + 1) +
                         GuardedProd::exponent_size(product);
    const State regrouped = GuardedProd::combine(state, {product, reach});
    if (HWY_LIKELY(!std::isnan(regrouped.value) || std::isnan(state.value))) return regrouped;
    for (std::int64_t i = 0; i < count; ++i) {
      state = GuardedProd::times(state, hwy::ConvertScalarTo<double>(x[i]));
    }
    return state;
  }
};

// One pass finds the largest element, and another sums exponentials relative to it. Exp gives zero
// for the NaN that an infinity leaves of itself, so that element's 1 is put back.
template <class L>
struct ShiftedSum {
  using Combiner = LogSumExp<double>;
  using Lane = L;
  using Largest = Extremum<L, true>;
  using D = hn::ScalableTag<L>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kBlock = kFoldBlock;
  static constexpr int kGroup = 0;

  static HWY_INLINE Combiner::State take_block(Combiner::State state, const L* x,
                                               std::int64_t count) {
    const bool is_first = state.sum == 0;
    L shift = Vector<Largest>::total(fold_run<Largest>(x, count));
    // Keeping the shift so far saves rescaling.
    if (state.shift > shift) shift = static_cast<L>(state.shift);
    double sum = Vector<Sum<L>>::total(fold_run<Sum<L>>(
        x, count, [shift](V v) HWY_ATTR { return hn::Exp(D(), hn::Sub(v, hn::Set(D(), shift))); }));
    if (!std::isfinite(shift)) sum = std::isnan(shift) ? shift : 1;
    return is_first ? Combiner::State{shift, sum} : Combiner::combine(state, {shift, sum});
  }

  template <class Strip>
  static HWY_INLINE void take_strip(States states, const Strip& strip) {
    const V shift = strip.template fold<Largest>()[0];
    const V sum = strip.template fold<Sum<L>>(
        [shift](V v, int /*vector*/) HWY_ATTR { return hn::Exp(D(), hn::Sub(v, shift)); })[0];
    merge_into<Combiner>(states, shift, hn::Max(sum, hn::Set(D(), 1)));
  }
};

template <class Method, class T>
void along(const Tile& given, States states) {
  using Access = StatesOf<typename Method::Combiner>;
  const Tile tile = given;
  for (std::int64_t line = 0; line < tile.lines; ++line) {
    const T* x = static_cast<const T*>(tile.data[kFoldX]) + line * tile.pitch[kFoldX];
    auto state = Access::load(states, line);
    for (std::int64_t i = 0; i < tile.length; i += Method::kBlock) {
      state = Method::take_block(state, x + i, std::min(Method::kBlock, tile.length - i));
    }
    Access::store(states, line, state);
  }
}

template <class Method, class T>
void across(const Tile& given, States states) {
  // As many streams as the hardware prefetches well.
  constexpr std::int64_t kStrip = 16;
  const Tile tile = given;
  const std::int64_t pitch = tile.pitch[kFoldX];
  for (std::int64_t i = 0; i < tile.length; i += kStrip) {
    const T* x = static_cast<const T*>(tile.data[kFoldX]) + i * pitch;
    const std::int64_t length = std::min(kStrip, tile.length - i);
    for_each_group<hn::ScalableTag<typename Method::Lane>, Method::kGroup>(
        tile.lines,
        [&]<int kGroup, class Count>(std::int64_t line, Group<kGroup>, Count count) HWY_ATTR {
          Method::take_strip(states.from(line),
                             Strip<T, kGroup, Count>{x + line, pitch, length, count});
        });
  }
}

template <class L>
void complex_across(const Tile& tile, States states) {
  across<CarriedSum<L>, L>({tile.data, {2 * tile.pitch[kFoldX]}, 2 * tile.lines, tile.length},
                           states.from(states.first));
}

template <class Method, class T>
FoldKernels kernels(DType type, DType result, Freedom freedom = Freedom::kReorder,
                    double nanoseconds = 0.01) {
  return {type,
          result,
          &StatesOf<typename Method::Combiner>::kFunctions,
          along<Method, T>,
          across<Method, T>,
          freedom,
          nanoseconds};
}

template <class L>
FoldKernels complex_kernels(DType type) {
  return {type,
          DType::kC128,
          &StatesOf<Sum<std::complex<double>>>::kFunctions,
          along<ComplexSum<L>, std::complex<L>>,
          complex_across<L>,
          Freedom::kReorder,
          0.02};
}

template <class T>
FoldKernels kernels_for(Fold fold, DType type) {
  using Lane = LaneOf<T>;
  const DType lane = is_half(type) ? DType::kF32 : type;
  if (fold == Fold::kMax) return kernels<Plain<Extremum<Lane, true>>, T>(type, lane);
  if (fold == Fold::kMin) return kernels<Plain<Extremum<Lane, false>>, T>(type, lane);
  if constexpr (std::is_same_v<T, std::int64_t>) {
    if (fold == Fold::kSum) return kernels<Plain<Sum<T>>, T>(type, type);
    return kernels<Plain<Prod<T>>, T>(type, type);
  } else if constexpr (!std::is_integral_v<T>) {
    if (fold == Fold::kSum) return kernels<CarriedSum<Lane>, T>(type, DType::kF64);
    if (fold == Fold::kProduct) {
      return kernels<GuardedProduct, T>(type, DType::kF64, Freedom::kCutAlong, 0.06);
    }
    return kernels<ShiftedSum<Lane>, Lane>(lane, DType::kF64, Freedom::kReorder, 0.15);
  }
  fail(OPSEL_INTERNAL_ERROR, "no kernel for ", type);
}

}  // namespace

FoldKernels select_reduce_kernels(Fold fold, DType type) {
  return visit_dtype(type, [&]<class T> {
    if constexpr (kIsComplex<T>) {
      return complex_kernels<typename T::value_type>(type);
    } else {
      return kernels_for<Stored<T>>(fold, type);
    }
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

std::optional<FoldKernels> vector_reduce_kernels(Isa isa, Fold fold, DType x, DType out) {
  if (is_complex(out) && fold != Fold::kSum) return std::nullopt;
  // Kernels for f32 and narrower round as f32 does, so they serve no wider output.
  const bool is_single =
      (is_f32_or_half(x) && is_f32_or_half(out)) || (x == DType::kC64 && out == DType::kC64);
  FoldKernels kernels = OPSEL_FOR_ISA(isa, select_reduce_kernels)(
      fold, is_single || is_extremum(fold) ? x : exact_type(out));
  // The largest or smallest byte of a bool may be any that is not zero.
  if (kernels.result_type == DType::kBool) kernels.result_type = DType::kU8;
  return kernels;
}

}  // namespace opsel::dnn::cpu
#endif
