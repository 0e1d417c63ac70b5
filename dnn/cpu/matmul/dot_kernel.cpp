#include "dnn/cpu/matmul/dot_kernel.h"

#include <algorithm>
#include <array>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/dot_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <class A, class B, class Sum>
class DotsOf {
 public:
  static void run(const Dots& dots) {
    if (dots.columns < kTall && dots.rows >= kCount) {
      for (std::int64_t row = 0; row < dots.rows; row += kCount) {
        for (std::int64_t column = 0; column < dots.columns; ++column)
          tile<kCount>(dots, row, column);
      }
      return;
    }
    // A few columns of b stay in the first-level cache while all rows pass.
    for (std::int64_t first = 0; first < dots.columns; first += kCount) {
      const std::int64_t last = std::min(dots.columns, first + kCount);
      std::int64_t tall_rows = dots.rows / kTall * kTall;
      if (dots.rows - tall_rows > 2) tall_rows = dots.rows;
      for (std::int64_t column = first; column < last; column += kCount / kTall) {
        for (std::int64_t row = 0; row < tall_rows; row += kTall) tile<kTall>(dots, row, column);
      }
      if (dots.rows - tall_rows == 1) tile<1>(dots, tall_rows, first);
      if (dots.rows - tall_rows != 2) continue;
      for (std::int64_t column = first; column < last; column += kCount / 2) {
        tile<2>(dots, tall_rows, column);
      }
    }
  }

 private:
  using D = hn::ScalableTag<Sum>;
  using V = hn::Vec<D>;
  // A tile has as many dot products as a vector has lanes, so that they all reduce into one.
  static constexpr int kCount = kLanes<D>;
  static constexpr int kTall = std::min(kCount, 4);
  static constexpr bool kIsPaired = std::is_same_v<A, BF16> && HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86;
  static constexpr bool kWidens = !kIsPaired && !std::is_integral_v<A>;
  static constexpr std::int64_t kStep = kWidens ? kCount : kLanes<hn::ScalableTag<A>>;

  template <class T, bool kWhole>
  static HWY_INLINE auto load(const std::byte* line, std::int64_t k, std::int64_t count) {
    const std::conditional_t<kWidens, D, hn::ScalableTag<T>> d;
    const T* from = reinterpret_cast<const T*>(line) + k;
    return kWhole ? load_wide(d, from) : load_wide(d, from, count);
  }

  template <class OfA, class OfB>
  static HWY_INLINE V multiply_add(OfA a, OfB b, V sum) {
    if constexpr (kWidens) {
      return hn::MulAdd(a, b, sum);
    } else if constexpr (kIsPaired) {
      V unused = hn::Zero(D());
      return hn::ReorderWidenMulAccumulate(D(), a, b, sum, unused);
    } else {
      return hn::SumOfMulQuadAccumulate(D(), a, b, sum);
    }
  }

  template <int kRows>
  static HWY_NOINLINE void tile(const Dots& dots, std::int64_t row, std::int64_t column) {
    constexpr int kColumns = kCount / kRows;
    // Past the edge, the last row or column is repeated.
    std::array<const std::byte*, kRows> a;
    std::array<const std::byte*, kColumns> b;
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i)
      a[i] = dots.a + std::min(row + i, dots.rows - 1) * dots.a_stride;
#pragma GCC unroll 16
    for (int j = 0; j < kColumns; ++j) {
      b[j] = dots.b + std::min(column + j, dots.columns - 1) * dots.b_stride;
    }
    std::array<V, kCount> sums;
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(D());

    const std::int64_t ahead = row == 0 ? kCount * dots.b_stride : 0;
    const auto step = [&]<bool kWhole>(std::int64_t k, std::int64_t count) HWY_ATTR {
#pragma GCC unroll 16
      for (int j = 0; j < kColumns; ++j) {
        __builtin_prefetch(b[j] + k * sizeof(B) + ahead, 0, 2);
        const auto of_b = load<B, kWhole>(b[j], k, count);
#pragma GCC unroll 16
        for (int i = 0; i < kRows; ++i) {
          V& sum = sums[i * kColumns + j];
          sum = multiply_add(load<A, kWhole>(a[i], k, count), of_b, sum);
        }
      }
    };
    std::int64_t k = 0;
    for (const std::int64_t depth = dots.depth; k + kStep <= depth; k += kStep) {
      step.template operator()<true>(k, kStep);
    }
    if (k < dots.depth) step.template operator()<false>(k, dots.depth - k);

#pragma GCC unroll 4
    for (int left = kCount / 2; left > 0; left /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < left; ++i) {
        sums[i] = hn::Add(hn::ConcatEven(D(), sums[2 * i + 1], sums[2 * i]),
                          hn::ConcatOdd(D(), sums[2 * i + 1], sums[2 * i]));
      }
    }
    std::array<Sum, kCount> totals;
    hn::StoreU(sums[0], D(), totals.data());
    for (int i = 0; i < std::min<std::int64_t>(kRows, dots.rows - row); ++i) {
      hwy::CopyBytes<kColumns * sizeof(Sum)>(
          &totals[i * kColumns], dots.sums + (row + i) * dots.sums_stride + column * sizeof(Sum));
    }
  }
};

}  // namespace

DotKernel select_dots(DType a, DType b) {
  if (a == DType::kF64) return DotsOf<double, double, double>::run;
  if (a == DType::kU8) return DotsOf<std::uint8_t, std::int8_t, std::int32_t>::run;
  if (a == DType::kI8) return DotsOf<std::int8_t, std::int8_t, std::int32_t>::run;
  return visit_f32_or_half(b, [&]<class B> {
    return a == b ? &DotsOf<B, B, float>::run : &DotsOf<float, B, float>::run;
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

DotKernel dot_kernel(Isa isa, DType a, DType b) { return OPSEL_FOR_ISA(isa, select_dots)(a, b); }

}  // namespace opsel::dnn::cpu
#endif
