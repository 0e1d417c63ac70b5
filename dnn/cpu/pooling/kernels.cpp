#include "dnn/cpu/pooling/kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/pooling/kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/pooling/across-inl.h"
#include "dnn/cpu/pooling/along-inl.h"
#include "dnn/cpu/pooling/indexed-inl.h"
#include "dnn/cpu/pooling/lookup-inl.h"
#include "dnn/cpu/pooling/reduce-inl.h"
#include "dnn/cpu/pooling/shifts-inl.h"
#include "dnn/cpu/pooling/sums-inl.h"

// This target's one gain over the one before is in rounding to bf16, so it compiles nothing else.
#undef OPSEL_ADDS_ONLY_BF16
#define OPSEL_ADDS_ONLY_BF16 (HWY_TARGET == HWY_AVX3_ZEN4 && (HWY_TARGETS & HWY_AVX3))

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace pool {
namespace {

template <class R>
void clear(void* carriers, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes<typename R::D>) {
    R::store_carrier(R::identity(), static_cast<typename R::Lane*>(carriers) + i, count,
                     AllLanes());
  }
}

// Enough for every window in both layouts. Direct is for windows that stay in their lanes.
template <class R, class Direct = R, bool kUnrolls = false>
pooling::Kernels basic() {
  pooling::Kernels kernels;
  kernels.lanes = kLanes<typename R::D>;
  kernels.lane_bytes = sizeof(typename R::Lane);
  kernels.carrier_bytes = R::kVectors * kernels.lane_bytes;
  kernels.positions = R::kPositions;
  kernels.fold = {run<Fold, Direct, Stage::kOnly>, kernels.lanes};
  kernels.lookup = lookup<R, kUnrolls>;
  kernels.long_windows = long_windows<R>;
  return kernels;
}

// For the types that networks use.
template <class R, class Direct = R>
pooling::Kernels complete() {
  pooling::Kernels kernels = basic<R, Direct, kHasMaskRegisters>();
  kernels.walk = walk<Direct>;
  // With mask registers, looking up lanes is as quick.
  if constexpr (!kHasMaskRegisters) kernels.shifts = shifts<Direct>;
  kernels.whole_planes = whole_planes<R>;
  kernels.fold_in = {run<Fold, R, Stage::kFirst>, kernels.lanes};
  kernels.fold_out = {run<Fold, R, Stage::kSecond>, kernels.lanes};
  kernels.slide_in = {run<Slide, R, Stage::kFirst>, kernels.lanes};
  kernels.slide_out = {run<Slide, R, Stage::kSecond>, kernels.lanes};
  kernels.along_out = {along_out<R>, kernels.lanes};
  kernels.clear = clear<R>;
  return kernels;
}

pooling::Kernels paired_sum() {
  constexpr std::int64_t kPairedLanes = kLanes<PairedSum::D>;
  return {.lanes = kPairedLanes,
          .fold = {run<Fold, PairedSum, Stage::kOnly>, kPairedLanes},
          .walk = walk<PairedSum>};
}

#if !OPSEL_ADDS_ONLY_BF16
template <class Lane>
pooling::Kernels rare_maximum() {
  pooling::Kernels kernels = basic<Maximum<Lane>>();
  kernels.whole_planes = whole_planes<Maximum<Lane>>;
  return kernels;
}

pooling::Kernels select_maximum(DType dtype) {
  switch (size_of(dtype)) {
    case 1:
      return dtype == DType::kU8 ? rare_maximum<std::uint8_t>() : rare_maximum<std::int8_t>();
    case 2:
      return complete<Maximum<std::int16_t>>();
    case 4: {
      pooling::Kernels kernels = complete<Maximum<std::int32_t>, FloatMaximum>();
      if (dtype == DType::kF32) return kernels;
      kernels.fold.run = run<Fold, Maximum<std::int32_t>, Stage::kOnly>;
      kernels.walk = nullptr;
      kernels.shifts = nullptr;
      return kernels;
    }
    default:
      return rare_maximum<std::int64_t>();
  }
}

pooling::Kernels select_indexed_maximum(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> pooling::Kernels {
    if constexpr (kIsComplex<T> || std::is_same_v<T, bool>) {
      return {};
    } else if constexpr (std::is_same_v<T, float>) {
      return complete<IndexedMaximum<T, T>>();
    } else if constexpr (sizeof(T) == sizeof(double)) {
      return basic<IndexedMaximum<T, T>>();
    } else {
      return basic<
          IndexedMaximum<T, std::conditional_t<std::is_integral_v<T>, std::int32_t, float>>>();
    }
  });
}

pooling::Kernels select_sum(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> pooling::Kernels {
    if constexpr (kIsComplex<T> || std::is_same_v<T, bool>) {
      return {};
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      return basic<WideSum>();
    } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, std::int32_t>) {
      return basic<Sum<T, double>>();
    } else if constexpr (std::is_integral_v<T>) {
      return basic<Sum<T, float>>();
    } else {
      return complete<Sum<T, float>>();
    }
  });
}
#endif

}  // namespace
}  // namespace pool

pooling::Kernels select_pooling(pooling::Reduction reduction, DType dtype) {
  using enum pooling::Reduction;
  if (reduction == kPairedSum) return pool::paired_sum();
#if OPSEL_ADDS_ONLY_BF16
  if (reduction == kSum && dtype == DType::kBF16) return pool::complete<pool::Sum<BF16, float>>();
  return {};
#else
  if (reduction == kMaximum) return pool::select_maximum(dtype);
  if (reduction == kSum) return pool::select_sum(dtype);
  if (reduction == kNarrowIndexedMaximum) return pool::complete<pool::NarrowMaximum>();
  return pool::select_indexed_maximum(dtype);
#endif
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

pooling::Kernels pooling::kernels_for(Isa isa, Reduction reduction, DType dtype) {
  const Kernels kernels = OPSEL_FOR_ISA(isa, select_pooling)(reduction, dtype);
  if (kernels.fold) return kernels;
  return OPSEL_FOR_ISA(std::min(isa, Isa::kAvx512), select_pooling)(reduction, dtype);
}

}  // namespace opsel::dnn::cpu
#endif
