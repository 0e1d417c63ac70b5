#include "dnn/cpu/matmul/panel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "dnn/cpu/matmul/forms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/panel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

// Makes each row of 32-bit words from as many contiguous rows of T as fill them. Like the target's
// rows, it writes whole vectors of words.
template <class T>
void interleave(const MatrixCopy& given) {
  constexpr int kGroup = 4 / sizeof(T);
  const hn::ScalableTag<T> d;
  const hn::Repartition<std::uint16_t, decltype(d)> pairs;
  constexpr std::int64_t kWords = kLanes<decltype(d)> / kGroup;
  const MatrixCopy copy = given;
  const std::int64_t line_stride = copy.from_row_stride / kGroup;
  // The hardware does not follow short rows that lie far apart.
  const bool is_strip = copy.rows * kGroup > 32 && line_stride > 256;
  for (std::int64_t row = 0; row < copy.rows; ++row) {
    for (std::int64_t column = 0; column < copy.columns; column += kGroup * kWords) {
      const std::int64_t rest = copy.columns - column;
      std::array<hn::Vec<decltype(d)>, kGroup> lines;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        const std::byte* line = copy.from + (row * kGroup + i) * line_stride + column * sizeof(T);
        if (is_strip) {
          __builtin_prefetch(line + 32 * line_stride);
          __builtin_prefetch(line + 32 * line_stride + kLanes<decltype(d)> * sizeof(T) - 1);
        }
        const auto* from = reinterpret_cast<const T*>(line);
        lines[i] = rest >= kGroup * kWords ? hn::LoadU(d, from) : hn::LoadN(d, from, rest);
      }
      const auto zip = [&](int half, int first) HWY_ATTR {
        return hn::BitCast(pairs,
                           half == 0 ? hn::InterleaveWholeLower(d, lines[first], lines[first + 1])
                                     : hn::InterleaveWholeUpper(d, lines[first], lines[first + 1]));
      };
      auto* to = reinterpret_cast<std::uint16_t*>(copy.to + row * copy.to_row_stride) + 2 * column;
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        if (i * kWords >= rest) break;
        auto words = zip(i * 2 / kGroup, 0);
        if constexpr (kGroup == 4) {
          words = i % 2 == 0 ? hn::InterleaveWholeLower(pairs, words, zip(i / 2, 2))
                             : hn::InterleaveWholeUpper(pairs, words, zip(i / 2, 2));
        }
        hn::StoreU(words, pairs, to + 2 * i * kWords);
      }
    }
  }
}

}  // namespace

CopyKernel select_interleave(std::int64_t group) {
  return group == 2 ? interleave<std::uint16_t> : interleave<std::uint8_t>;
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

PanelPacker::PanelPacker(const Strided& b, DType type, const TileKernels& tiles, Isa isa)
    : b_(b),
      group_(tiles.group),
      lanes_(tiles.lanes),
      word_(tiles.group * size_of(type)),
      masks_(tiles.masks),
      copy_elements_(copy_kernel(isa, b.dtype, type)) {
  if (group_ == 1) {
    copy_groups_ = copy_elements_;
  } else if (b.has_contiguous_columns()) {
    copy_groups_ = copy_kernel(isa, DType::kI32, DType::kI32);
  } else if (b.has_contiguous_rows()) {
    copy_groups_ = OPSEL_FOR_ISA(isa, select_interleave)(group_);
  }
}

void PanelPacker::pack(const std::byte* from, std::int64_t depth, std::int64_t columns,
                       std::byte* to) const {
  const std::int64_t step = step_bytes(columns);
  const std::int64_t whole = copy_groups_ == nullptr ? 0 : depth >> (group_ / 2);
  const std::int64_t first_padded = masks_ || columns >= lanes_ ? whole : 0;
  if (first_padded < steps(depth)) {
    std::memset(to + first_padded * step, 0, (steps(depth) - first_padded) * step);
  }
  if (whole > 0) {
    copy_groups_({from, b_.row_stride * group_, b_.column_stride, to, step, word_, whole, columns});
  }
  for (std::int64_t k = whole * group_; k < depth; ++k) {
    std::byte* place = to + k / group_ * step + k % group_ * (word_ / group_);
    copy_elements_({from + k * b_.row_stride, 0, b_.column_stride, place, 0, word_, 1, columns});
  }
}

PackedWeights::PackedWeights(const Product& product, Isa isa)
    : b_(product[Product::kB]),
      tiles_(tile_kernels(isa, Forms::of(product[Product::kA].dtype, b_.dtype, isa).constant)),
      packer_(b_, tiles_.b_type, tiles_, isa),
      copy_(copy_kernel(isa, b_.dtype, b_.dtype)),
      depth_(product.stored_depth),
      columns_(product.columns),
      panel_(tiles_.panel),
      column_bytes_(packer_.bytes(depth_, panel_) / panel_) {}

std::string PackedWeights::format() const {
  return concat("panels/", b_.dtype, "/", panel_, "x", packer_.step_bytes(1));
}

Packing PackedWeights::packing(const Layout& batch, int threads) const {
  const auto pack = [this, batch, threads](const Call& call) {
    const std::int64_t panels = ceil_div(columns_, panel_);
    parallel_for(call.executor, threads, batch.elements() * panels, [&](std::int64_t item, int) {
      const std::int64_t matrix = item / panels;
      const std::int64_t column = item % panels * panel_;
      const std::int64_t size = size_of(b_.dtype);
      std::byte* from = call.operand(0) + batch.offset_of(matrix) * size;
      std::byte* to = call.operand(1) + matrix * matrix_bytes();
      packer_.pack(b_.at(from, 0, column), depth_, std::min(panel_, columns_ - column),
                   to + offset(column));
      if (columns_ > kFewColumns || column > 0) return;
      copy_({from, b_.column_stride, b_.row_stride, to + whole_columns_offset(), depth_ * size,
             size, columns_, depth_});
    });
  };
  return {format(), batch.elements() * matrix_bytes(), pack};
}

}  // namespace opsel::dnn::cpu
#endif
