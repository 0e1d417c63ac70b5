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
#include "dnn/cpu/fold/methods-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using Freedom = FoldKernels::Freedom;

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

// Several lines at once, which share the work of folding their lanes together.
template <class Method, class T>
void along_short(const Tile& given, States states) {
  using Folding = typename Method::Folding;
  using Access = StatesOf<typename Method::Combiner>;
  using D = typename Folding::D;
  using V = hn::Vec<D>;
  constexpr int kLines = std::min<int>(4, kLanes<D>);
  const Tile tile = given;
  const std::int64_t whole = tile.length & -kLanes<D>;
  const auto in_pairs = [](V first, V second) OPSEL_INLINE_LAMBDA {
    return Folding::apply(hn::ConcatEven(D(), second, first), hn::ConcatOdd(D(), second, first));
  };
  for (std::int64_t line = 0; line < tile.lines; line += kLines) {
    std::array<const T*, kLines> x{};
    std::array<V, kLines> folded;
    // The last line is repeated to fill the group.
    unrolled<kLines>([&](int k) OPSEL_INLINE_LAMBDA {
      x[k] = static_cast<const T*>(tile.data[kFoldX]) +
             std::min(line + k, tile.lines - 1) * tile.pitch[kFoldX];
      folded[k] = Folding().term(x[k] + whole, tile.length - whole);
    });
    for (std::int64_t i = 0; i < whole; i += kLanes<D>) {
      unrolled<kLines>([&](int k) OPSEL_INLINE_LAMBDA {
        folded[k] = Folding::apply(folded[k], Folding().term(x[k] + i, Whole()));
      });
    }
    V totals = in_pairs(folded[0], folded[1]);
    if constexpr (kLines == 4) totals = in_pairs(totals, in_pairs(folded[2], folded[3]));
#pragma GCC unroll 4
    for (int lanes = kLanes<D>; lanes > kLines; lanes /= 2) totals = in_pairs(totals, totals);
    std::array<hn::TFromD<D>, kLanes<D>> stored;
    hn::StoreU(totals, D(), stored.data());
    for (std::int64_t k = 0; k < std::min<std::int64_t>(kLines, tile.lines - line); ++k) {
      Access::store(states, line + k,
                    Method::Combiner::combine(Access::load(states, line + k), stored[k]));
    }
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
    for_each_group<typename Method::D, Method::kGroup>(
        tile.lines, [&](std::int64_t line, auto group, auto count) OPSEL_INLINE_LAMBDA {
          Method::take_strip(states.from(line), Strip<T, decltype(group)::value, decltype(count)>{
                                                    x + line, pitch, length, count});
        });
  }
}

template <class L>
void complex_across(const Tile& tile, States states) {
  across<Plain<Sum<double>, Sum<L>>, L>(
      {tile.data, {2 * tile.pitch[kFoldX]}, 2 * tile.lines, tile.length},
      states.from(states.first));
}

template <class Method, class T>
FoldKernels kernels(DType type, DType result, Freedom freedom, double nanoseconds) {
  return {type,
          result,
          &StatesOf<typename Method::Combiner>::kFunctions,
          along<Method, T>,
          across<Method, T>,
          freedom,
          nanoseconds};
}

template <class Method, class T>
FoldKernels plain_kernels(DType type, DType result) {
  FoldKernels plain = kernels<Method, T>(type, result, Freedom::kReorder, 0.01);
  plain.along_short = along_short<Method, T>;
  plain.short_length = std::min(kFoldBlock, 32 * kLanes<typename Method::D>);
  return plain;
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

template <class T, bool kIsMax>
FoldKernels extremum_kernels(DType type) {
  if constexpr (hwy::IsSpecialFloat<T>()) {
    using Keys = HalfKeys<T, kIsMax>;
    return plain_kernels<Plain<Keys, Extremum<std::int16_t, kIsMax>, Keys>, std::int16_t>(type,
                                                                                          type);
  } else {
    return plain_kernels<Plain<Extremum<T, kIsMax>>, T>(type, type);
  }
}

template <class T>
FoldKernels kernels_for(Fold fold, DType type) {
  using Lane = LaneOf<T>;
  if (fold == Fold::kMax) return extremum_kernels<T, true>(type);
  if (fold == Fold::kMin) return extremum_kernels<T, false>(type);
  if constexpr (std::is_same_v<T, std::int64_t>) {
    if (fold == Fold::kSum) return plain_kernels<Plain<Sum<T>>, T>(type, type);
    return plain_kernels<Plain<Prod<T>>, T>(type, type);
  } else if constexpr (!std::is_integral_v<T>) {
    if (fold == Fold::kSum)
      return plain_kernels<Plain<Sum<double>, Sum<Lane>>, T>(type, DType::kF64);
    if (fold == Fold::kProduct) {
      return kernels<GuardedProduct, T>(type, DType::kF64, Freedom::kCutAlong, 0.03);
    }
    // Halves are widened on their way in, which costs little beside the exponentials.
    return kernels<ShiftedSum<Lane>, Lane>(is_half(type) ? DType::kF32 : type, DType::kF64,
                                           Freedom::kReorder, 0.12);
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
