#include "dnn/cpu/matmul/dot_kernel.h"

#include <algorithm>
#include <array>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/dot_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/matmul/tile_forms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <class A, class B, class Sum>
class DotsOf {
 public:
  static void run(const Dots& dots) {
    if (dots.columns < kTall && dots.rows >= kCount) {
      for (std::int64_t row = 0; row < dots.rows; row += kCount) {
        strip<kCount>(dots, row, 0, dots.columns);
      }
      return;
    }
    if (kCount > 4 && dots.columns <= 2 * (dots.rows <= 2 ? 2 : 1)) {
      for (std::int64_t row = 0; row < dots.rows; row += 2) {
        strip<2, std::min(2, kCount / 2)>(dots, row, 0, dots.columns);
      }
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
  using Bytes = hn::ScalableTag<std::uint8_t>;
  // A tile has as many dot products as a vector has lanes, so that they all reduce into one.
  static constexpr int kCount = kLanes<D>;
  static constexpr int kTall = std::min(kCount, 4);
  static constexpr bool kIsPaired = std::is_same_v<A, BF16> && HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86;
  // VNNI multiplies only unsigned by signed. So one side is shifted by 128, and the excess that
  // this adds for each line of the other is taken back.
  static constexpr bool kShifts = std::is_same_v<A, std::int8_t> && kHasVnni;
  // Without a native product, even and odd bf16 take half as many instructions to widen as halves.
  static constexpr bool kIsSplit = std::is_same_v<A, BF16> && !kHasMaskRegisters;
  static constexpr bool kWidens = !kIsPaired && !kIsSplit && !std::is_integral_v<A>;
  static constexpr std::int64_t kStep = kWidens ? kCount : kLanes<hn::ScalableTag<A>>;

  // Which `count` lanes of the vector at `k` hold terms. The others become zero.
  enum class Terms : std::uint8_t { kAll, kFirst, kLast };

  template <class T, Terms kWhich>
  static HWY_INLINE auto load(const std::byte* line, std::int64_t k, std::int64_t count) {
    const std::conditional_t<kWidens, D, hn::ScalableTag<T>> d;
    const T* from = reinterpret_cast<const T*>(line) + k;
    if constexpr (kWhich == Terms::kLast) {
      const hn::RebindToUnsigned<decltype(d)> bits;
      const auto all = hn::BitCast(bits, load_factors(d, from));
      return in_register(hn::BitCast(d, hn::IfThenZeroElse(hn::FirstN(bits, kStep - count), all)));
    } else {
      return in_register(kWhich == Terms::kAll ? load_factors(d, from) : load_wide(d, from, count));
    }
  }

  template <class OfA, class OfB>
  static HWY_INLINE V multiply_add(OfA a, OfB b, V sum) {
    if constexpr (kWidens) {
      return hn::MulAdd(a, b, sum);
    } else if constexpr (kIsSplit) {
      sum = in_register(hn::MulAdd(hn::PromoteEvenTo(D(), a), hn::PromoteEvenTo(D(), b), sum));
      return in_register(hn::MulAdd(hn::PromoteOddTo(D(), a), hn::PromoteOddTo(D(), b), sum));
    } else if constexpr (kIsPaired) {
      V unused = hn::Zero(D());
      return hn::ReorderWidenMulAccumulate(D(), a, b, sum, unused);
    } else {
      return hn::SumOfMulQuadAccumulate(D(), a, b, sum);
    }
  }

  // Lane i of the result is the total of sums[kFirst + i], once kSize is the number of lanes. The
  // first rounds stay within blocks of 128 bits, where shuffles are cheapest.
  template <int kFirst, int kSize>
  static HWY_INLINE V reduce(const std::array<V, kCount>& sums) {
    if constexpr (kSize == 1) {
      return sums[kFirst];
    } else {
      const D d;
      const V low = reduce<kFirst, kSize / 2>(sums);
      const V high = reduce<kFirst + kSize / 2, kSize / 2>(sums);
      constexpr std::size_t kBytes = kSize / 2 * sizeof(Sum);
      if constexpr (kBytes < 16) {
        const hn::Repartition<hwy::UnsignedFromSize<kBytes>, D> units;
        const auto x = hn::BitCast(units, low);
        const auto y = hn::BitCast(units, high);
        return hn::Add(hn::BitCast(d, hn::InterleaveLower(units, x, y)),
                       hn::BitCast(d, hn::InterleaveUpper(units, x, y)));
      } else if constexpr (kSize < kCount) {
        return hn::Add(hn::InterleaveEvenBlocks(d, low, high),
                       hn::InterleaveOddBlocks(d, low, high));
      } else {
        return hn::Add(hn::ConcatLowerLower(d, high, low), hn::ConcatUpperUpper(d, high, low));
      }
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

  // The tile's shorter side is held in registers while the longer one passes.
  template <int kRows, int kColumns>
  struct DotTile {
    static constexpr bool kHoldsA = kRows <= kColumns;
    static constexpr int kHeld = kHoldsA ? kRows : kColumns;
    static constexpr int kPassing = kHoldsA ? kColumns : kRows;
    using Held = std::conditional_t<kHoldsA, A, B>;
    using Passing = std::conditional_t<kHoldsA, B, A>;

    static constexpr int sum_at(int held, int passing) {
      return kHoldsA ? held * kColumns + passing : passing * kColumns + held;
    }

    template <Terms kWhich>
    HWY_INLINE void step(std::int64_t k, std::int64_t count, std::array<V, kCount>& sums,
                         std::array<V, kHeld>& excess) const {
      std::array<decltype(load<Held, kWhich>(a, 0, 0)), kHeld> held;
#pragma GCC unroll 4
      for (int i = 0; i < kHeld; ++i) {
        held[i] = load<Held, kWhich>(kHoldsA ? a + rows[i] : b + columns[i], k, count);
        if constexpr (kShifts) excess[i] = multiply_add(hn::Set(Bytes(), 128), held[i], excess[i]);
      }
#pragma GCC unroll 16
      for (int j = 0; j < kPassing; ++j) {
        const auto passing =
            load<Passing, kWhich>(kHoldsA ? b + columns[j] : a + rows[j], k, count);
#pragma GCC unroll 4
        for (int i = 0; i < kHeld; ++i) {
          V& sum = sums[sum_at(i, j)];
          if constexpr (kShifts) {
            const auto shifted = hn::Xor(hn::BitCast(Bytes(), passing), hn::Set(Bytes(), 128));
            sum = multiply_add(shifted, held[i], sum);
          } else if constexpr (kHoldsA) {
            sum = multiply_add(held[i], passing, sum);
          } else {
            sum = multiply_add(passing, held[i], sum);
          }
        }
      }
    }

    // Lane `row * kColumns + column` has that dot product.
    HWY_INLINE V multiply(std::int64_t depth) const {
      std::array<V, kCount> sums;
      std::array<V, kHeld> excess;
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) sums[i] = excess[i % kHeld] = hn::Zero(D());
      std::int64_t k = 0;
      for (; k + kStep <= depth; k += kStep) step<Terms::kAll>(k, kStep, sums, excess);
      if (!kHasMaskRegisters && k > 0) {
        // Without masks a partial load is slow, so the last vector moves back.
        if (k < depth) step<Terms::kLast>(depth - kStep, depth - k, sums, excess);
      } else if (k < depth) {
        step<Terms::kFirst>(k, depth - k, sums, excess);
      }
      if constexpr (kShifts) {
#pragma GCC unroll 16
        for (int i = 0; i < kHeld * kPassing; ++i) {
          V& sum = sums[sum_at(i % kHeld, i / kHeld)];
          sum = hn::Sub(sum, excess[i % kHeld]);
        }
      }
      return reduce<0, kCount>(sums);
    }

    const std::byte* a;
    const std::byte* b;
    const std::array<std::int64_t, kRows>& rows;
    const std::array<std::int64_t, kColumns>& columns;
  };

  template <int kRows, int kColumns>
  static HWY_INLINE void store(const Dots& dots, V reduced, std::int64_t row, std::int64_t column) {
    std::array<Sum, kCount> totals;
    if (kColumns == 1 && dots.sums_stride == sizeof(Sum)) {
      return hn::StoreU(reduced, D(), reinterpret_cast<Sum*>(dots.sums) + row);
    }
    hn::StoreU(reduced, D(), totals.data());
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      hwy::CopyBytes<kColumns * sizeof(Sum)>(
          &totals[i * kColumns], dots.sums + (row + i) * dots.sums_stride + column * sizeof(Sum));
    }
  }

  template <int kRows, int kColumns = kCount / kRows>
  static void strip(const Dots& given, std::int64_t row, std::int64_t first, std::int64_t last) {
    const Dots dots = given;  // Which the stores cannot change.
    const auto rows = offsets<kRows>(dots.a_stride, dots.rows - row);
    const auto columns = offsets<kColumns>(dots.b_stride, dots.columns);
    // A last tile that would overhang moves back instead.
    const std::int64_t limit = std::max<std::int64_t>(dots.columns - kColumns, 0);
    for (std::int64_t column = first; column < last; column += kColumns) {
      const std::int64_t left = std::min(column, limit);
      const DotTile<kRows, kColumns> tile{dots.a + row * dots.a_stride,
                                          dots.b + left * dots.b_stride, rows, columns};
      store<kRows, kColumns>(dots, tile.multiply(dots.depth), row, left);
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
