#include "dnn/cpu/copy_kernel.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/copy_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/transposer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

template <int kSize>
HWY_INLINE void move_line(const std::byte* from, std::int64_t from_stride, std::byte* to,
                          std::int64_t to_stride, std::int64_t count) {
#pragma GCC unroll 4
  for (; count > 0; --count, from += from_stride, to += to_stride) hwy::CopyBytes<kSize>(from, to);
}

// Calls copy_line(from, from_stride, to, to_stride, count) for lines that cover the matrix. Short
// rows are taken down their columns, so few at a time that they stay in the cache.
template <class CopyLine>
HWY_INLINE void by_lines(const MatrixCopy& copy, CopyLine copy_line) {
  constexpr std::int64_t kShortRow = 16;
  constexpr std::int64_t kRowsAtOnce = 64;
  const bool goes_down = copy.columns < std::min(copy.rows, kShortRow);
  for (std::int64_t row = 0; row < copy.rows; row += goes_down ? kRowsAtOnce : 1) {
    const std::byte* from = copy.from + row * copy.from_row_stride;
    std::byte* to = copy.to + row * copy.to_row_stride;
    for (std::int64_t column = 0; column < (goes_down ? copy.columns : 1); ++column) {
      copy_line(from + column * copy.from_column_stride,
                goes_down ? copy.from_row_stride : copy.from_column_stride,
                to + column * copy.to_column_stride,
                goes_down ? copy.to_row_stride : copy.to_column_stride,
                goes_down ? std::min(kRowsAtOnce, copy.rows - row) : copy.columns);
    }
  }
}

template <class Lane, class From, class To>
struct Copier : CopyLanes<Lane, From, To> {
  using Base = CopyLanes<Lane, From, To>;
  using D = typename Base::D;
  using Base::kFromSize, Base::kStep, Base::kToSize, Base::source, Base::store_short, Base::target;

  // Rows of less than twice kWidth, each as two short vectors that may overlap.
  template <std::int64_t kWidth>
  static void by_short_rows(const MatrixCopy& given) {
    if constexpr (kWidth > 1) {
      if (given.columns < kWidth) return by_short_rows<kWidth / 2>(given);
    }
    const hn::FixedTag<Lane, kWidth> d;
    MatrixCopy copy = given;
    const std::int64_t last = copy.columns - kWidth;
    for (; copy.rows > 0;
         --copy.rows, copy.from += copy.from_row_stride, copy.to += copy.to_row_stride) {
      store_short(d, Base::template load_short<From>(d, copy.from), copy.to);
      if (kWidth == 1 || last == 0) continue;
      store_short(d, Base::template load_short<From>(d, copy.from + last * kFromSize),
                  copy.to + last * kToSize);
    }
  }

  // Without masks a partial vector is slow, so a last one moves back over elements already copied.
  static void by_rows(const MatrixCopy copy) {
    if constexpr (!kHasMaskRegisters) {
      if (copy.columns == 0) return;
      if (copy.columns < kStep) return by_short_rows<kStep / 2>(copy);
    }
    const D d;
    // The hardware does not follow short rows that lie far apart.
    constexpr std::int64_t kRowsAhead = 16;
    const bool is_strip = copy.columns * kFromSize <= 512 && copy.from_row_stride > 512;
    for (std::int64_t row = 0; row < copy.rows; ++row) {
      const From* from = source(copy, row, 0);
      To* to = target(copy, row, 0);
      std::int64_t i = 0;
      if (is_strip) {
        for (std::int64_t line = 0; line < copy.columns * kFromSize; line += 64) {
          __builtin_prefetch(copy.from + (row + kRowsAhead) * copy.from_row_stride + line);
        }
      }
      for (; i + kStep <= copy.columns; i += kStep) store_narrow(d, load_wide(d, from + i), to + i);
      const std::int64_t rest = copy.columns - i;
      if (rest <= 0) continue;
      if constexpr (kHasMaskRegisters) {
        store_narrow(d, load_wide(d, from + i, rest), to + i, rest);
      } else {
        store_narrow(d, load_wide(d, from + copy.columns - kStep), to + copy.columns - kStep);
      }
    }
  }

  // Conversion still goes through a vector, so that every path rounds alike.
  static void convert_line(const std::byte* from, std::int64_t from_stride, std::byte* to,
                           std::int64_t to_stride, std::int64_t count) {
    constexpr std::int64_t kRun = 256;
    std::array<From, kRun> gathered;
    std::array<To, kRun> converted;
    for (; count > 0; count -= kRun, from += kRun * from_stride, to += kRun * to_stride) {
      const std::int64_t run = std::min(kRun, count);
      MatrixCopy dense{from, 0, kFromSize, to, 0, kToSize, 1, run};
      if (from_stride != kFromSize) {
        auto* staged = reinterpret_cast<std::byte*>(gathered.data());
        move_line<kFromSize>(from, from_stride, staged, kFromSize, run);
        dense.from = staged;
      }
      if (to_stride != kToSize) dense.to = reinterpret_cast<std::byte*>(converted.data());
      by_rows(dense);
      if (to_stride != kToSize) move_line<kToSize>(dense.to, kToSize, to, to_stride, run);
    }
  }

  static void by_elements(const MatrixCopy copy) {
    if constexpr (std::is_same_v<From, To>) {
      by_lines(copy, [](auto... line) HWY_ATTR { move_line<kToSize>(line...); });
    } else {
      by_lines(copy, convert_line);
    }
  }

  static void run(const MatrixCopy& copy) {
    if (copy.to_column_stride != kToSize && copy.columns > 1) return by_elements(copy);
    if (copy.from_column_stride == kFromSize) return by_rows(copy);
    using Transposing = Transposer<Lane, From, To>;
    if (copy.from_row_stride == kFromSize && Transposing::takes(copy))
      return Transposing::run(copy);
    by_elements(copy);
  }
};

// No lane is as wide as a c128, but a row of them is a row of twice as many f64.
void copy_c128(const MatrixCopy& copy) {
  constexpr int kSize = 16;
  if (copy.from_column_stride != kSize || copy.to_column_stride != kSize) {
    return by_lines(copy, [](auto... line) HWY_ATTR { move_line<kSize>(line...); });
  }
  MatrixCopy halves = copy;
  halves.columns *= 2;
  Copier<double, double, double>::by_rows(halves);
}

}  // namespace

CopyKernel select_copy(DType from, DType to) {
  if (from == to) {
    switch (size_of(from)) {
      case 1:
        return Copier<std::uint32_t, std::uint8_t, std::uint8_t>::run;
      case 2:
        return Copier<std::uint32_t, std::uint16_t, std::uint16_t>::run;
      case 4:
        return Copier<float, float, float>::run;
      case 8:
        return Copier<double, double, double>::run;
      default:
        return copy_c128;
    }
  }
  if (to == DType::kF32 && is_half(from)) {
    return from == DType::kBF16 ? Copier<float, BF16, float>::run : Copier<float, F16, float>::run;
  }
  if (from == DType::kF32 && is_half(to)) {
    return to == DType::kBF16 ? Copier<float, float, BF16>::run : Copier<float, float, F16>::run;
  }
  if (from == DType::kU8 && to == DType::kI32) {
    return Copier<std::int32_t, std::uint8_t, std::int32_t>::run;
  }
  if (from == DType::kI16 && to == DType::kI32) {
    return Copier<std::int32_t, std::int16_t, std::int32_t>::run;
  }
  fail(OPSEL_INTERNAL_ERROR, "no converter from ", from, " to ", to);
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

CopyKernel copy_kernel(Isa isa, DType from, DType to) {
  return OPSEL_FOR_ISA(isa, select_copy)(from, to);
}

}  // namespace opsel::dnn::cpu
#endif
