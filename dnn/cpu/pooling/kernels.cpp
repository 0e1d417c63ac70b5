#include "dnn/cpu/pooling/kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/pooling/kernels.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/pooling/across-inl.h"
#include "dnn/cpu/pooling/along-inl.h"
#include "dnn/cpu/pooling/lookup-inl.h"

// This target's one gain over the one before is in rounding to bf16, so it compiles nothing else.
#undef OPSEL_ADDS_ONLY_BF16
#define OPSEL_ADDS_ONLY_BF16 (HWY_TARGET == HWY_AVX3_ZEN4 && (HWY_TARGETS & HWY_AVX3))

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace pool {
namespace {

template <class R>
void clear(void* carriers, std::int64_t count) {
  using D = typename R::D;
  for (std::int64_t i = 0; i < count; i += kLanes<D>) {
    hn::StoreU(R::identity(), D(), static_cast<hn::TFromD<D>*>(carriers) + i);
  }
}

template <class R>
pooling::Kernels direct() {
  pooling::Kernels kernels;
  kernels.fold = {run<Fold, R, Stage::kOnly>, kLanes<typename R::D>};
  return kernels;
}

template <class R, class Direct = R>
pooling::Kernels with_whole_planes() {
  pooling::Kernels kernels = direct<Direct>();
  kernels.whole_planes = {whole_planes<R>, kLanes<typename R::D>};
  kernels.positions = R::kPositions;
  return kernels;
}

template <class R, class Direct = R>
pooling::Kernels complete() {
  constexpr std::int64_t kStep = kLanes<typename R::D>;
  pooling::Kernels kernels = with_whole_planes<R, Direct>();
  kernels.fold_in = {run<Fold, R, Stage::kFirst>, kStep};
  kernels.fold_out = {run<Fold, R, Stage::kSecond>, kStep};
  kernels.lookup = {lookup<R>, kStep};
  kernels.slide_in = {run<Slide, R, Stage::kFirst>, kStep};
  kernels.slide_out = {run<Slide, R, Stage::kSecond>, kStep};
  kernels.along_out = {along_out<R>, kStep};
  if constexpr (std::is_same_v<R, Direct>) kernels.walk = {walk<R>, kStep};
  kernels.clear = clear<R>;
  kernels.carrier_bytes = sizeof(hn::TFromD<typename R::D>);
  return kernels;
}

#if !OPSEL_ADDS_ONLY_BF16
pooling::Kernels select_maximum(DType dtype) {
  switch (size_of(dtype)) {
    case 1:
      return dtype == DType::kU8 ? direct<Maximum<std::uint8_t>>() : direct<Maximum<std::int8_t>>();
    case 2:
      return complete<Maximum<std::int16_t>>();
    case 4:
      return complete<Maximum<std::int32_t>>();
    default:
      return with_whole_planes<Maximum<std::int64_t>>();
  }
}

pooling::Kernels select_indexed_maximum(DType dtype, bool is_far) {
  return visit_dtype(dtype, [is_far]<class T>() -> pooling::Kernels {
    if constexpr (kIsComplex<T> || std::is_same_v<T, bool>) {
      return {};
    } else if constexpr (sizeof(T) == sizeof(double)) {
      return direct<OrderedMaximum<T, T>>();
    } else if constexpr (std::is_integral_v<T>) {
      return direct<OrderedMaximum<T, std::int32_t>>();
    } else if constexpr (std::is_same_v<T, float>) {
      return complete<PackedMaximum<std::int64_t>, OrderedMaximum<float, float>>();
    } else {
      return is_far ? direct<OrderedMaximum<T, float>>()
                    : complete<PackedMaximum<std::int32_t>, OrderedHalfMaximum>();
    }
  });
}

pooling::Kernels select_sum(DType dtype, bool is_long) {
  if (dtype == DType::kF64) return with_whole_planes<Sum<double, double>>();
  if (!is_f32_or_half(dtype)) return {};
  return visit_f32_or_half(dtype, [is_long]<class T> {
    return is_long ? with_whole_planes<Sum<T, double>>() : complete<Sum<T, float>>();
  });
}
#endif

}  // namespace
}  // namespace pool

pooling::Kernels select_pooling(pooling::Reduction reduction, DType dtype) {
  using enum pooling::Reduction;
#if OPSEL_ADDS_ONLY_BF16
  if (reduction == kSum && dtype == DType::kBF16) return pool::complete<pool::Sum<BF16, float>>();
  return {};
#else
  if (reduction == kMaximum) return pool::select_maximum(dtype);
  if (reduction == kSum || reduction == kLongSum)
    return pool::select_sum(dtype, reduction == kLongSum);
  return pool::select_indexed_maximum(dtype, reduction == kFarIndexedMaximum);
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
