// Copies from contiguous columns to contiguous rows.
#if defined(OPSEL_DNN_CPU_TRANSPOSER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_TRANSPOSER_INL_H_
#undef OPSEL_DNN_CPU_TRANSPOSER_INL_H_
#else
#define OPSEL_DNN_CPU_TRANSPOSER_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "dnn/cpu/copy_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

template <class Lane, class From, class To>
struct Transposer : CopyLanes<Lane, From, To> {
  using Base = CopyLanes<Lane, From, To>;
  using D = typename Base::D;
  using Base::kBlock, Base::kFromSize, Base::kStep, Base::kToSize, Base::source, Base::store_short,
      Base::target;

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
      return Base::template load_short<T>(d, from);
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
#pragma GCC unroll 16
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

  static bool takes(const MatrixCopy& copy) {
    return kHasMaskRegisters || std::min(copy.rows, copy.columns) >= kBlock;
  }

  static void run(const MatrixCopy& copy) {
    if constexpr (kHasMaskRegisters) {
      by_squares(copy);
    } else {
      if (copy.columns < kStep) return by_bands<kBlock, 1>(copy);
      if constexpr (std::is_same_v<From, std::uint16_t> && sizeof(Lane) > 2) {
        using Halves = Transposer<From, From, From>;
        if (copy.rows >= Halves::kBlock && copy.columns >= Halves::kStep) {
          return Halves::template by_bands<Halves::kStep, 1>(copy);
        }
      }
      if constexpr (kFromSize == 2 && !std::is_same_v<From, F16>) {
        if (copy.rows >= 2 * kBlock) return by_bands<kStep, 2>(copy);
      }
      by_bands<kStep, 1>(copy);
    }
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
