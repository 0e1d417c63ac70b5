#include "dnn/cpu/copy_kernel.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/copy_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

// Without masks a partial vector is slow, so a last one moves back over elements already copied.
constexpr bool kMasks = HWY_NATIVE_MASK != 0;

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

// Elements pass through vectors of Lane, which holds both From and To exactly.
template <class Lane, class From, class To>
struct Copier {
  using D = hn::ScalableTag<Lane>;
  static constexpr std::int64_t kStep = kLanes<D>;
  static constexpr std::int64_t kBlock = 16 / sizeof(Lane);  // The lanes that shuffle cheaply.
  static constexpr std::int64_t kFromSize = sizeof(From);
  static constexpr std::int64_t kToSize = sizeof(To);

  static const From* source(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<const From*>(copy.from + row * copy.from_row_stride +
                                         column * copy.from_column_stride);
  }
  static To* target(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<To*>(copy.to + row * copy.to_row_stride +
                                 column * copy.to_column_stride);
  }

  // Words made of narrower elements may be misaligned, so short vectors are loaded as bytes.
  template <class T, class Tag>
  static HWY_INLINE hn::Vec<Tag> load_short(Tag d, const std::byte* from) {
    const hn::Rebind<T, Tag> narrow;
    const hn::Repartition<std::uint8_t, decltype(narrow)> bytes;
    return widen<T>(
        d, hn::BitCast(narrow, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from))));
  }

  // A short vector is rounded as a whole one, so that every path gives the same NaN.
  template <class Tag>
  static HWY_INLINE void store_short(Tag /*d*/, hn::Vec<Tag> values, std::byte* to) {
    const hn::Repartition<std::uint8_t, hn::Rebind<To, Tag>> bytes;
    const auto rounded = narrow<To>(D(), hn::ResizeBitCast(D(), values));
    hn::StoreU(hn::ResizeBitCast(bytes, rounded), bytes, reinterpret_cast<std::uint8_t*>(to));
  }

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
      store_short(d, load_short<From>(d, copy.from), copy.to);
      if (kWidth == 1 || last == 0) continue;
      store_short(d, load_short<From>(d, copy.from + last * kFromSize), copy.to + last * kToSize);
    }
  }

  static void by_rows(const MatrixCopy copy) {
    if constexpr (!kMasks) {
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
      if constexpr (kMasks) {
        store_narrow(d, load_wide(d, from + i, rest), to + i, rest);
      } else {
        store_narrow(d, load_wide(d, from + copy.columns - kStep), to + copy.columns - kStep);
      }
    }
  }

  // Up to kRows rows of kStep columns. The compiler drops the shuffles that only feed other rows.
  template <int kRows, bool kWhole>
  static HWY_INLINE void square(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    const D d;
    const std::int64_t rows = copy.rows - row;
    const std::int64_t columns = copy.columns - column;
    Square<D> lines;
    const auto* from = reinterpret_cast<const std::byte*>(source(copy, row, column));
#pragma GCC unroll 16
    for (int i = 0; i < kStep; ++i) {
      const auto* line = reinterpret_cast<const From*>(from);
      lines[i] = kWhole ? load_wide(d, line) : load_wide(d, line, rows);
      // Past the edge, the last column is repeated.
      from = unrelated(from) + (kWhole || i + 1 < columns ? copy.from_column_stride : 0);
    }
    transpose(d, lines);
    auto* to = reinterpret_cast<std::byte*>(target(copy, row, column));
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      if (kWhole) {
        store_narrow(d, lines[i], reinterpret_cast<To*>(to));
      } else if (i < rows) {
        store_narrow(d, lines[i], reinterpret_cast<To*>(to), columns);
      }
      to = unrelated(to) + copy.to_row_stride;
    }
  }

  template <int kRows, bool kWhole>
  static HWY_NOINLINE void squares(const MatrixCopy copy, std::int64_t first_row,
                                   std::int64_t last_row, std::int64_t first_column,
                                   std::int64_t last_column) {
    for (std::int64_t column = first_column; column < last_column; column += kStep) {
      if (kRows < kStep) {
        square<kRows, kWhole>(copy, first_row, column);
        continue;
      }
      for (std::int64_t row = first_row; row < last_row; row += kStep)
        square<kRows, kWhole>(copy, row, column);
    }
  }

  static void by_squares(const MatrixCopy& copy) {
    const std::int64_t rows = copy.rows / kStep * kStep;
    const std::int64_t columns = copy.columns / kStep * kStep;
    if (rows > 0 && columns > 0) squares<kStep, true>(copy, 0, rows, 0, columns);
    if (rows > 0 && columns < copy.columns)
      squares<kStep, false>(copy, 0, rows, columns, copy.columns);
    const std::int64_t rest = copy.rows - rows;
    if (rest == 0) return;
    if constexpr (kStep >= 16) {
      if (rest <= kStep / 4)
        return squares<kStep / 4, false>(copy, rows, copy.rows, 0, copy.columns);
      if (rest <= kStep / 2)
        return squares<kStep / 2, false>(copy, rows, copy.rows, 0, copy.columns);
    }
    squares<kStep, false>(copy, rows, copy.rows, 0, copy.columns);
  }

  // A block of one column, and above it that of the column `apart` bytes on, if there is room.
  template <class T, class Tag>
  static HWY_INLINE hn::Vec<Tag> load_blocks(Tag d, const std::byte* from, std::int64_t apart) {
    if constexpr (kLanes<Tag> == kBlock) {
      return load_short<T>(d, from);
    } else {
      const hn::Rebind<T, Tag> narrow;
      const hn::Repartition<std::uint8_t, decltype(narrow)> all;
      const hn::Half<decltype(all)> half;
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(from);
      const auto both = hn::Combine(all, hn::LoadU(half, bytes + apart), hn::LoadU(half, bytes));
      return widen<T>(d, hn::BitCast(narrow, both));
    }
  }

  // Transposes bands of kWidth columns, kBlock words of them at a time. The loads put the blocks in
  // place, so no shuffle crosses them. A word is one element, or two that shifts can widen after.
  template <std::int64_t kWidth, std::int64_t kPerWord>
  static HWY_NOINLINE void by_bands(const MatrixCopy& given) {
    using Tag = hn::FixedTag<Lane, kWidth>;
    using Word = std::conditional_t<kPerWord == 1, From, Lane>;
    constexpr std::int64_t kHeight = kBlock * kPerWord;
    const Tag d;
    const MatrixCopy copy = given;
    const std::int64_t stride = copy.from_column_stride;
    const auto transpose_words = [&](const std::byte* from, std::byte* to) HWY_ATTR {
      Square<Tag> lines;
#pragma GCC unroll 8
      for (int i = 0; i < kWidth; ++i) {
        lines[i] =
            i < kBlock ? load_blocks<Word>(d, from + i * stride, kBlock * stride) : hn::Zero(d);
      }
      transpose<Tag, kBlock / 2>(d, lines);
#pragma GCC unroll 8
      for (int i = 0; i < kHeight; ++i, to = unrelated(to) + copy.to_row_stride) {
        auto line = lines[i / kPerWord];
        if constexpr (kPerWord == 2) {
          const auto pairs = hn::BitCast(hn::Repartition<From, Tag>(), line);
          line = i % 2 == 0 ? hn::PromoteEvenTo(d, pairs) : hn::PromoteOddTo(d, pairs);
        }
        store_short(d, line, to);
      }
    };
    for (std::int64_t next = 0; next < copy.columns; next += kWidth) {
      const std::int64_t column = std::min(next, copy.columns - kWidth);
      const std::byte* from = copy.from + column * stride;
      std::byte* to = copy.to + column * kToSize;
      for (std::int64_t rest = copy.rows; rest > 0; rest -= kHeight) {
        if (HWY_UNLIKELY(rest < kHeight)) {
          from = unrelated(from) - (kHeight - rest) * kFromSize;
          to = unrelated(to) - (kHeight - rest) * copy.to_row_stride;
        }
        transpose_words(from, to);
        from += kHeight * kFromSize;
        to += kHeight * copy.to_row_stride;
      }
    }
  }

  static void transposing(const MatrixCopy& copy) {
    if constexpr (kMasks) {
      by_squares(copy);
    } else {
      if (std::min(copy.rows, copy.columns) < kBlock) return by_elements(copy);
      if (copy.columns < kStep) return by_bands<kBlock, 1>(copy);
      if constexpr (kFromSize == 2 && !std::is_same_v<From, F16>) {
        if (copy.rows >= 2 * kBlock) return by_bands<kStep, 2>(copy);
      }
      by_bands<kStep, 1>(copy);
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
    if (copy.from_row_stride == kFromSize) return transposing(copy);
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
