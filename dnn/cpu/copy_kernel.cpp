#include "dnn/cpu/copy_kernel.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/copy_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

// Elements pass through vectors of Lane, which holds both From and To exactly.
template <class Lane, class From, class To>
struct Copier {
  using D = hn::ScalableTag<Lane>;
  static constexpr std::int64_t kStep = kLanes<D>;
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

  static void by_rows(const MatrixCopy copy) {
    const D d;
    for (std::int64_t row = 0; row < copy.rows; ++row) {
      const From* from = source(copy, row, 0);
      To* to = target(copy, row, 0);
      std::int64_t i = 0;
      for (; i + kStep <= copy.columns; i += kStep) store_narrow(d, load_wide(d, from + i), to + i);
      if (const std::int64_t rest = copy.columns - i; rest > 0) {
        store_narrow(d, load_wide(d, from + i, rest), to + i, rest);
      }
    }
  }

  template <bool kWhole>
  static HWY_INLINE void square(const MatrixCopy& copy, std::int64_t row, std::int64_t column) {
    const D d;
    const std::int64_t rows = copy.rows - row;
    const std::int64_t columns = copy.columns - column;
    Square<D> lines;
#pragma GCC unroll 16
    for (int i = 0; i < kStep; ++i) {
      lines[i] = kWhole        ? load_wide(d, source(copy, row, column + i))
                 : i < columns ? load_wide(d, source(copy, row, column + i), rows)
                               : hn::Zero(d);
    }
    transpose(d, lines);
#pragma GCC unroll 16
    for (int i = 0; i < kStep; ++i) {
      if (kWhole) {
        store_narrow(d, lines[i], target(copy, row + i, column));
      } else if (i < rows) {
        store_narrow(d, lines[i], target(copy, row + i, column), columns);
      }
    }
  }

  static void transposing(const MatrixCopy copy) {
    for (std::int64_t column = 0; column < copy.columns; column += kStep) {
      for (std::int64_t row = 0; row < copy.rows; row += kStep) {
        if (row + kStep <= copy.rows && column + kStep <= copy.columns) {
          square<true>(copy, row, column);
        } else {
          square<false>(copy, row, column);
        }
      }
    }
  }

  // Conversion still goes through a vector, so that every path rounds alike.
  static void by_elements(const MatrixCopy copy) {
    constexpr std::int64_t kRun = 4 * kStep;
    std::array<From, kRun> gathered{};
    std::array<To, kRun> converted{};
    for (std::int64_t row = 0; row < copy.rows; ++row) {
      for (std::int64_t column = 0; column < copy.columns; column += kRun) {
        const std::int64_t count = std::min(kRun, copy.columns - column);
        for (int i = 0; i < count; ++i) {
          hwy::CopyBytes<kFromSize>(source(copy, row, column + i), &gathered[i]);
        }
        for (int i = 0; i < count; i += kStep) {
          store_narrow(D(), load_wide(D(), &gathered[i]), &converted[i]);
        }
        for (int i = 0; i < count; ++i) {
          hwy::CopyBytes<kToSize>(&converted[i], target(copy, row, column + i));
        }
      }
    }
  }

  static void run(const MatrixCopy& copy) {
    if (copy.to_column_stride != kToSize && copy.columns > 1) return by_elements(copy);
    if (copy.from_column_stride == kFromSize) return by_rows(copy);
    if (copy.from_row_stride == kFromSize) return transposing(copy);
    by_elements(copy);
  }
};

// No lane is as wide as a c128, so it moves as its two halves.
void copy_c128(const MatrixCopy& copy) {
  for (const int half : {0, 8}) {
    MatrixCopy part = copy;
    part.from += half;
    part.to += half;
    Copier<double, double, double>::run(part);
  }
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
