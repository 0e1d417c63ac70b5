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
      for (std::int64_t row = 0; row < dots.rows; row += kCount)
        strip<kCount>(dots, row, 0, dots.columns);
      return;
    }
    // A few columns of b stay in the first-level cache while all rows pass.
    const std::int64_t width = dots.rows <= kTall ? dots.columns : kCount;
    for (std::int64_t first = 0; first < dots.columns; first += width) {
      const std::int64_t last = std::min(dots.columns, first + width);
      for (std::int64_t row = 0; row < dots.rows; row += kTall) {
        const std::int64_t rows = dots.rows - row;
        (rows == 1 ? strip<1> : rows == 2 ? strip<2> : strip<kTall>)(dots, row, first, last);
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
    return in_register(kWhole ? load_wide(d, from) : load_wide(d, from, count));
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

  // Lane i of the result is the total of sums[kFirst + i], once kSize is the number of lanes.
  template <int kFirst, int kSize>
  static HWY_INLINE V reduce(const std::array<V, kCount>& sums) {
    if constexpr (kSize == 1) {
      return sums[kFirst];
    } else {
      const V low = reduce<kFirst, kSize / 2>(sums);
      const V high = reduce<kFirst + kSize / 2, kSize / 2>(sums);
      return hn::Add(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
    }
  }

  // Where there are too few rows or columns for a tile, the last one is repeated.
  template <int kLines>
  static HWY_INLINE auto offsets(std::int64_t stride, std::int64_t count) {
    std::array<std::int64_t, kLines> offsets;
#pragma GCC unroll 16
    for (int i = 0; i < kLines; ++i) offsets[i] = std::min<std::int64_t>(i, count - 1) * stride;
    return offsets;
  }

  template <int kRows>
  static void strip(const Dots& given, std::int64_t row, std::int64_t first, std::int64_t last) {
    constexpr int kColumns = kCount / kRows;
    const Dots dots = given;  // Which the stores cannot change.
    const auto rows = offsets<kRows>(dots.a_stride, dots.rows - row);
    const auto columns = offsets<kColumns>(dots.b_stride, dots.columns);
    // A last tile that would overhang moves back instead.
    const std::int64_t limit = std::max<std::int64_t>(dots.columns - kColumns, 0);
    for (std::int64_t column = first; column < last; column += kColumns) {
      tile<kRows, kColumns>(dots, rows, columns, row, std::min(column, limit));
    }
  }

  template <int kRows, int kColumns>
  static HWY_INLINE void tile(const Dots& dots, const std::array<std::int64_t, kRows>& rows,
                              const std::array<std::int64_t, kColumns>& columns, std::int64_t row,
                              std::int64_t column) {
    const std::byte* const a = dots.a + row * dots.a_stride;
    const std::byte* const b = dots.b + column * dots.b_stride;
    std::array<V, kCount> sums;
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(D());

    const auto step = [&]<bool kWhole>(std::int64_t k, std::int64_t count) HWY_ATTR {
      std::array<decltype(load<A, kWhole>(a, 0, 0)), kRows> of_a;
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) of_a[i] = load<A, kWhole>(a + rows[i], k, count);
#pragma GCC unroll 16
      for (int j = 0; j < kColumns; ++j) {
        const auto of_b = load<B, kWhole>(b + columns[j], k, count);
#pragma GCC unroll 16
        for (int i = 0; i < kRows; ++i) {
          sums[i * kColumns + j] = multiply_add(of_a[i], of_b, sums[i * kColumns + j]);
        }
      }
    };
    std::int64_t k = 0;
    for (const std::int64_t depth = dots.depth; k + kStep <= depth; k += kStep) {
      step.template operator()<true>(k, kStep);
    }
    if (k < dots.depth) step.template operator()<false>(k, dots.depth - k);

    std::array<Sum, kCount> totals;
    hn::StoreU(reduce<0, kCount>(sums), D(), totals.data());
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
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
