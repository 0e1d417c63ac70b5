#include <complex>
#include <cstdint>

#include "dnn/cpu/fold/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/fold/convert_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/fold/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

// An element has kParts values: two if it is complex.
template <class Lane, class From, class To, int kParts = 1>
void convert(const MatrixCopy& given) {
  using D = hn::ScalableTag<Lane>;
  const MatrixCopy copy = given;
  const std::int64_t count = copy.columns * kParts;
  for (std::int64_t row = 0; row < copy.rows; ++row) {
    const auto* from = reinterpret_cast<const From*>(copy.from + row * copy.from_row_stride);
    auto* to = reinterpret_cast<To*>(copy.to + row * copy.to_row_stride);
    std::int64_t i = 0;
    for (; i + kLanes<D> <= count; i += kLanes<D>) {
      store_as(D(), load_as(D(), from + i, Whole()), to + i, Whole());
    }
    if (i < count) store_as(D(), load_as(D(), from + i, count - i), to + i, count - i);
  }
}

}  // namespace

CopyKernel select_convert(DType from, DType to) {
  if (from == DType::kC64) return convert<double, float, double, 2>;
  if (to == DType::kC64) return convert<double, double, float, 2>;
  const bool widens = size_of(to) > size_of(from) || size_of(to) == 8;
  const bool is_whole = is_integer(from) && is_integer(to);
  return visit_dtype(widens ? from : to, [&]<class T>() -> CopyKernel {
    if constexpr (std::is_same_v<T, std::int64_t>) {
      return convert<double, T, double>;
    } else if constexpr (std::is_integral_v<T>) {
      if constexpr (sizeof(T) < 4) {
        if (to == DType::kF32) return convert<float, T, float>;
      }
      if (!is_whole) return convert<double, T, double>;
      return widens ? convert<std::int64_t, T, std::int64_t>
                    : convert<std::int64_t, std::int64_t, T>;
    } else if constexpr (sizeof(T) < 8) {
      return widens ? convert<double, T, double> : convert<double, double, T>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {
namespace {

// The conversions that are too rare to deserve vectors.
template <class From, class To>
void convert_each(const MatrixCopy& copy) {
  for (std::int64_t row = 0; row < copy.rows; ++row) {
    const auto* from = reinterpret_cast<const From*>(copy.from + row * copy.from_row_stride);
    auto* to = reinterpret_cast<To*>(copy.to + row * copy.to_row_stride);
    for (std::int64_t i = 0; i < copy.columns; ++i) {
      if constexpr (std::is_same_v<From, bool>) {
        to[i] = reinterpret_cast<const std::uint8_t*>(from)[i] != 0;
      } else {
        to[i] = static_cast<To>(hwy::ConvertScalarTo<double>(from[i]));
      }
    }
  }
}

}  // namespace

CopyKernel convert_kernel(Isa isa, DType from, DType to) {
  if (is_f32_or_half(from) && is_f32_or_half(to)) return copy_kernel(isa, from, to);
  if (from == DType::kU8 && to == DType::kBool) return convert_each<std::uint8_t, bool>;
  if (is_complex(from) || !is_complex(to)) return OPSEL_FOR_ISA(isa, select_convert)(from, to);
  return visit_dtype(from, []<class T>() -> CopyKernel {
    if constexpr (kIsComplex<T>) {
      return nullptr;
    } else {
      return convert_each<T, std::complex<double>>;
    }
  });
}

}  // namespace opsel::dnn::cpu
#endif
