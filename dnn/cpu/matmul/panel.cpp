#include "dnn/cpu/matmul/panel.h"

#include <algorithm>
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

// Makes each row of 32-bit words from as many contiguous rows of T as fill them.
template <class T>
void interleave(const MatrixCopy& given) {
  constexpr int kGroup = 4 / sizeof(T);
  const hn::ScalableTag<std::uint32_t> d;
  constexpr std::int64_t kStep = kLanes<decltype(d)>;
  const MatrixCopy copy = given;
  for (std::int64_t row = 0; row < copy.rows; ++row) {
    auto* to = reinterpret_cast<std::uint32_t*>(copy.to + row * copy.to_row_stride);
    for (std::int64_t column = 0; column < copy.columns; column += kStep) {
      const std::int64_t rest = copy.columns - column;
      auto words = hn::Zero(d);
#pragma GCC unroll 4
      for (int i = kGroup - 1; i >= 0; --i) {
        const std::byte* line =
            copy.from + row * copy.from_row_stride + i * (copy.from_row_stride / kGroup);
        const T* from = reinterpret_cast<const T*>(line) + column;
        // The hardware does not follow short rows that lie far apart.
        __builtin_prefetch(reinterpret_cast<const std::byte*>(from) +
                           16 / kGroup * 2 * copy.from_row_stride);
        words = hn::Or(hn::ShiftLeft<8 * sizeof(T)>(words),
                       rest >= kStep ? load_wide(d, from) : load_wide(d, from, rest));
      }
      hn::StoreU(words, d, to + column);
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

PanelPacker::PanelPacker(const Strided& b, const TileKernels& tiles, Isa isa)
    : b_(b),
      group_(tiles.group),
      lanes_(tiles.lanes),
      word_(tiles.group * size_of(tiles.b_type)),
      masks_(tiles.masks),
      copy_elements_(copy_kernel(isa, b.dtype, tiles.b_type)) {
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
  const std::int64_t first_padded = masks_ || step == columns * word_ ? whole : 0;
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
      packer_(b_, tiles_, isa),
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
