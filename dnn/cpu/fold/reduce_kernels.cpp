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
#include "dnn/cpu/fold/complex_product-inl.h"
#include "dnn/cpu/fold/log_sum-inl.h"
#include "dnn/cpu/fold/plain-inl.h"
#include "dnn/cpu/fold/product-inl.h"
#include "dnn/cpu/fold/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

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

// A vector's worth of lines at a time, which share the work of folding their lanes together.
template <class Method, class T>
void along_short(const Tile& given, States states) {
  using Folding = typename Method::Short;
  using Term = typename Folding::Term;
  constexpr std::int64_t kStep = kLanes<typename Folding::D>;
  constexpr int kTogether = std::min<int>(4, kStep);
  const Tile tile = given;
  const std::int64_t whole = tile.length & -kStep;
  const std::int64_t pitch = tile.pitch[kFoldX];
  const std::int64_t ahead = std::max<std::int64_t>(kStep * pitch, kPrefetchBytes / sizeof(T));
  const auto term = [&](const T* x, auto count) OPSEL_INLINE_LAMBDA {
    // Narrower types are bound by arithmetic, but the hardware does not follow masked loads at all.
    if constexpr (sizeof(T) >= 4 || !std::is_same_v<decltype(count), Whole>)
      prefetch_run<kStep>(x, ahead);
    return Folding().term(x, count);
  };
  for (std::int64_t first = 0; first < tile.lines; first += kStep) {
    const T* x = static_cast<const T*>(tile.data[kFoldX]) + first * pitch;
    const std::int64_t lines = std::min(kStep, tile.lines - first);
    std::array<Term, kStep / kTogether> totals;
    for (std::int64_t line = 0; line < kStep; line += kTogether) {
      Term& total = totals[line / kTogether] = Folding::identity();
      if (line >= lines) continue;
      std::array<const T*, kTogether> starts{};
      std::array<Term, kTogether> folded;
      unrolled<kTogether>([&](int k) OPSEL_INLINE_LAMBDA {
        // The last line is repeated to fill the group.
        starts[k] = x + std::min(line + k, lines - 1) * pitch;
        folded[k] = Folding::identity();
        if (whole < tile.length) folded[k] = term(starts[k] + whole, tile.length - whole);
      });
      for (std::int64_t i = 0; i < whole; i += kStep) {
        unrolled<kTogether>([&](int k) OPSEL_INLINE_LAMBDA {
          folded[k] = Folding::apply(folded[k], term(starts[k] + i, Whole()));
        });
      }
      total = Folding::in_pairs(folded[0], folded[1]);
      if constexpr (kTogether == 4) {
        total = Folding::in_pairs(total, Folding::in_pairs(folded[2], folded[3]));
      }
    }
    for (std::size_t half = totals.size() / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) {
        totals[i] = Folding::in_pairs(totals[2 * i], totals[2 * i + 1]);
      }
    }
    Method::take_totals(states.from(first), totals[0], x, tile, lines);
  }
}

// A line in each lane. A c128 fills a block of a vector, so that gathering it needs no shuffle.
template <class Method, class T>
void along_gathered(const Tile& given, States states) {
  using Folding = typename Method::Short;
  constexpr std::int64_t kStep = kLanes<typename Folding::D>;
  const Tile tile = given;
  const std::int64_t pitch = tile.pitch[kFoldX];
  for (std::int64_t first = 0; first < tile.lines; first += kStep) {
    const T* x = static_cast<const T*>(tile.data[kFoldX]) + first * pitch;
    const std::int64_t lines = std::min(kStep, tile.lines - first);
    auto totals = Folding::identity();
    for (std::int64_t i = 0; i < tile.length; ++i) {
      prefetch_run<kStep>(x, i * kStep + kPrefetchBytes / sizeof(T));
      // The last line is repeated to fill the vector.
      const auto element = [&](std::int64_t line) {
        return x + std::min(line, lines - 1) * pitch + i;
      };
      totals = Folding::apply(totals, Folding::column(element));
    }
    Method::take_totals(states.from(first), totals, x, tile, lines);
  }
}

template <class Method, class T>
void across(const Tile& given, States states) {
  const Tile tile = given;
  const std::int64_t pitch = tile.pitch[kFoldX];
  for (std::int64_t i = 0; i < tile.length; i += kFoldStrip) {
    const T* x = static_cast<const T*>(tile.data[kFoldX]) + i * pitch;
    const std::int64_t length = std::min(kFoldStrip, tile.length - i);
    for_each_group<typename Method::D, Method::kGroup>(
        tile.lines, [&](std::int64_t line, auto group, auto count) OPSEL_INLINE_LAMBDA {
          const std::int64_t ahead = prefetch_distance<T>(tile, kFoldX, line, i, length);
          Method::take_strip(states.from(line), Strip<T, decltype(group)::value, decltype(count)>{
                                                    x + line, pitch, length, ahead, count});
        });
  }
}

template <class L>
void complex_across(const Tile& tile, States states) {
  across<Plain<Sum<double>, Sum<L>>, L>(
      {tile.data, {2 * tile.pitch[kFoldX]}, 2 * tile.lines, tile.length},
      states.from(states.first));
}

template <class Method, class T, class AcrossMethod = Method>
FoldKernels kernels(DType type, DType result, double nanoseconds = 0.02) {
  using C = typename Method::Combiner;
  FoldKernels made{type,
                   result,
                   VectorStates<C>::functions(),
                   along<Method, T>,
                   across<AcrossMethod, T>,
                   /*may_reorder=*/!VectorStates<C>::kIsGuarded,
                   nanoseconds,
                   kLanes<typename AcrossMethod::D>};
  if constexpr (!std::is_integral_v<T>) made.block = Method::kBlock;
  if constexpr (requires { typename Method::Short; }) {
    if constexpr (!kHasMaskRegisters && std::is_same_v<T, std::complex<double>>) {
      made.along_short = along_gathered<Method, T>;
    } else {
      made.along_short = along_short<Method, T>;
    }
    made.short_length = std::min(kFoldBlock, 32 * kLanes<typename Method::Short::D>);
  }
  return made;
}

template <class L>
FoldKernels complex_kernels(Fold fold, DType type) {
  if (fold == Fold::kProduct) {
    return kernels<ComplexProduct<L>, std::complex<L>>(type, DType::kC128, 0.1);
  }
  return {type,
          DType::kC128,
          VectorStates<Sum<std::complex<double>>>::functions(),
          along<ComplexSum<L>, std::complex<L>>,
          complex_across<L>,
          /*may_reorder=*/true,
          0.02,
          kLanes<hn::ScalableTag<L>> / 2,
          ComplexSum<L>::kBlock};
}

template <class T, bool kIsMax>
FoldKernels extremum_kernels(DType type) {
  if constexpr (!std::is_integral_v<T>) {
    using Map = Keys<T, kIsMax>;
    using C = Extremum<typename Map::Key, kIsMax>;
    FoldKernels made = kernels<Plain<C, C, Map>, typename Map::Key>(type, type);
    made.states.finish = Map::finish;
    return made;
  } else {
    return kernels<Plain<Extremum<T, kIsMax>>, T>(type, type);
  }
}

template <class T>
FoldKernels integer_kernels(Fold fold, DType type, DType result) {
  if constexpr (sizeof(T) >= 4) {
    if (result == type) {
      return fold == Fold::kSum ? kernels<Plain<Sum<T>>, T>(type, type)
                                : kernels<Plain<Prod<T>>, T>(type, type, 0.04);
    }
  }
  using Lane = std::conditional_t<sizeof(T) < 4, std::int32_t, std::int64_t>;
  FoldKernels made = kernels<Plain<Sum<std::int64_t>, Sum<Lane>>, T>(type, result);
  if (result == DType::kF64) made.states.finish = VectorStates<Sum<std::int64_t>>::divide_as_reals;
  return made;
}

template <class T>
FoldKernels real_kernels(Fold fold, DType type, Use use) {
  using Lane = LaneOf<T>;
  using Adding =
      std::conditional_t<std::is_same_v<T, BF16>, PairedSum, Plain<Sum<double>, Sum<Lane>>>;
  using AddingAcross =
      std::conditional_t<std::is_same_v<T, BF16> && !kHasMaskRegisters, PairedColumnSum, Adding>;
  if (fold == Fold::kSum) return kernels<Adding, T, AddingAcross>(type, DType::kF64);
  if (fold == Fold::kProduct && use == Use::kUncutAcross) {
    // This is the order of the defining loop, so it needs no guard.
    return {type,
            DType::kF64,
            VectorStates<Prod<double>>::functions(),
            nullptr,
            across<Plain<Prod<double>>, T>,
            /*may_reorder=*/false,
            0.04,
            kLanes<hn::ScalableTag<double>>};
  }
  if (fold == Fold::kProduct) {
    return kernels<GuardedProduct<T>, T>(type, DType::kF64, 0.04);
  }
  // Halves are widened on their way in, which costs little beside the exponentials. AVX2 does so
  // faster in the kernels.
  using Read = std::conditional_t<HWY_TARGET == HWY_AVX2, T, Lane>;
  return kernels<ShiftedSum<Lane>, Read>(std::is_same_v<Read, T> ? type : DType::kF32, DType::kF64,
                                         sizeof(T) == 8 ? 0.6 : 0.15);
}

}  // namespace

FoldKernels select_reduce_kernels(Fold fold, DType type, DType result, Use use) {
  return visit_dtype(type, [&]<class T> {
    if constexpr (kIsComplex<T>) {
      return complex_kernels<typename T::value_type>(fold, type);
    } else if (is_extremum(fold)) {
      return fold == Fold::kMax ? extremum_kernels<Stored<T>, true>(type)
                                : extremum_kernels<Stored<T>, false>(type);
    } else if constexpr (std::is_integral_v<T>) {
      return integer_kernels<T>(fold, type, result);
    } else {
      return real_kernels<T>(fold, type, use);
    }
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

FoldKernels reduce_kernels(Isa isa, Fold fold, DType x, DType out, Use use) {
  if (is_complex(out) && fold == Fold::kLogSumExp) return loop_reduce_kernels(fold, out);
  DType type = exact_type(out);
  DType result = type;
  if (is_extremum(fold) || (x == out && (x == DType::kC64 || x == DType::kI32))) {
    type = result = x;
  } else if (is_single_precision(fold, x, out)) {
    type = is_half(x) ? x : DType::kF32;
  } else if (fold == Fold::kSum && is_integer(x) && size_of(x) < 8 && !is_complex(out)) {
    // Narrow integers have an exact sum in i64, which serves a real output too.
    type = x;
  }
  FoldKernels kernels = OPSEL_FOR_ISA(isa, select_reduce_kernels)(fold, type, result, use);
  // The largest or smallest byte of a bool may be any that is not zero.
  if (kernels.result_type == DType::kBool) kernels.result_type = DType::kU8;
  return kernels;
}

}  // namespace opsel::dnn::cpu
#endif
