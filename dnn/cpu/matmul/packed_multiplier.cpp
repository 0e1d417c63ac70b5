#include "dnn/cpu/matmul/packed_multiplier.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

inline std::int64_t knob(const char* name, std::int64_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::atoll(text) : fallback;
}

constexpr std::int64_t kLine = 64;
// As many rows of b as the hardware follows as separate streams.
const std::int64_t kSweepDepth = knob("K_SWEEP", 16);
const std::int64_t kSweepSumBytes = knob("K_SWEEPB", 64 << 10);
const std::int64_t kAhead = knob("K_AHEAD", 4096);
constexpr std::int64_t kMaxCopiedDepth = 8192;
// Small products run several at a time, in about this much of the first-level cache.
const std::int64_t kSmallProductBytes = knob("K_SMALL", 16 << 10);

// The even share of `total` that is at most `most`, in whole steps.
std::int64_t even_share(std::int64_t total, std::int64_t most, std::int64_t step) {
  return total <= most ? total
                       : std::min(most, round_up(ceil_div(total, ceil_div(total, most)), step));
}

}  // namespace

Forms Forms::of(DType a, DType b, Isa isa) {
  using enum TileForm;
  const auto same = [](TileForm form) { return Forms{form, form, form}; };
  switch (b) {
    case DType::kF32:
      return same(kF32);
    case DType::kF16:
      return {kF32ByF16, kF32, kF32ByF16};
    case DType::kBF16:
      if (a == DType::kBF16 && isa >= Isa::kAvx512Bf16) {
        return {kBF16ByBF16Pairs, kBF16ByBF16Pairs, kBF16ByBF16};
      }
      return {kF32ByBF16Pairs, kF32, kF32ByBF16};
    case DType::kI8: {
      const TileForm quads = a == DType::kI8 ? kI8ByI8Quads : kU8ByI8Quads;
      return {quads, quads, std::nullopt};
    }
    case DType::kF64:
      return same(kF64);
    case DType::kI32:
      return same(kI32);
    case DType::kI64:
      return same(kI64);
    case DType::kC64:
      return same(kC64);
    case DType::kC128:
      return same(kC128);
    default:
      return {kI32, kI32, std::nullopt};
  }
}

// Some rows of a block, on their way across its columns.
struct PackedMultiplier::Pass {
  std::byte* scratch;
  std::int64_t row;
  std::int64_t rows;
  bool is_in_place;
  std::int64_t first_column = 0;  // Of the sums in the scratch.
  std::int64_t sums_stride = 0;
};

PackedMultiplier::PackedMultiplier(const Work& work, const Blocking& blocking,
                                   const Machine& machine)
    : a_(work.product[kA]),
      b_(work.product[kB]),
      epilogue_(work.product, machine.isa),
      blocking_(blocking) {
  const Product& product = work.product;
  const Forms forms = Forms::of(a_.dtype, b_.dtype, machine.isa);
  tiles_ = &tile_kernels(machine.isa, work.has_constant_weights ? forms.constant : forms.repacked);
  const std::int64_t panel = column_step = tiles_->panel;
  if (work.has_constant_weights) {
    weights_.emplace(product, *tiles_, machine.isa);
  } else {
    packer_.emplace(b_, tiles_->b_type, tiles_->group, tiles_->lanes, machine.isa);
    if (forms.in_place && b_.has_contiguous_rows()) {
      in_place_ = &tile_kernels(machine.isa, *forms.in_place);
      sweeps_ = std::abs(b_.row_stride) > 8 * kLine;
    }
  }
  // A broadcast can take a's elements from anywhere, but strided ones waste lines if they are
  // reused.
  const bool is_walkable =
      a_.has_contiguous_rows() || (tiles_->group == 1 && product.columns <= 2 * panel);
  if (a_.dtype != tiles_->a_type || !is_walkable) {
    copy_a_ = copy_kernel(machine.isa, a_.dtype, tiles_->a_type);
  }

  const std::int64_t a_size = size_of(tiles_->a_type);
  const std::int64_t sum_size = size_of(epilogue_.sum);
  const std::int64_t rows = std::min(product.rows, blocking.rows);
  const std::int64_t depth = std::min(product.depth, blocking.depth);
  copied_depth_ = product.depth <= kMaxCopiedDepth ? product.depth : depth;
  const std::int64_t kept_rows = sweeps_ ? std::min(rows, blocking.repack) : rows;
  wide_columns_ =
      std::clamp(kSweepSumBytes / (std::max<std::int64_t>(kept_rows, 1) * sum_size * panel),
                 std::int64_t{4}, std::int64_t{64}) *
      panel;
  wide_columns_ = std::min(wide_columns_, round_up(product.columns, panel));
  const bool goes_wide = sweeps_ || (copy_a_ != nullptr && copied_depth_ < product.depth);

  const std::int64_t a_bytes = copy_a_ == nullptr ? 0 : rows * copied_depth_ * a_size;
  const std::int64_t b_bytes =
      packer_ ? packer_->bytes(depth, std::min(panel, product.columns)) : 0;
  const std::int64_t sums_bytes =
      rows * sum_size *
      (goes_wide ? wide_columns_ : std::min(panel, round_up(product.columns, tiles_->lanes)));
  if (product.rows == rows && product.depth == depth && !goes_wide) {
    const std::int64_t touched =
        sums_bytes + depth * (rows * a_size + round_up(product.columns, tiles_->lanes) * sum_size);
    most_products = std::clamp<std::int64_t>(
        kSmallProductBytes / std::max<std::int64_t>(touched, 1), 1, work.count);
  }
  b_offset_ = round_up(most_products * a_bytes, kLine);
  sums_offset_ = b_offset_ + round_up(most_products * b_bytes, kLine) + kLine;
  scratch_bytes = sums_offset_ + most_products * sums_bytes + kLine;

  const double terms_per_cycle =
      2.0 * static_cast<double>(tiles_->lanes) *
      (tiles_->a_type == DType::kF32 ? 1 : static_cast<double>(tiles_->group));
  cost.per_term = 1 / (3.5 * terms_per_cycle);
  cost.per_a = 0.01 * static_cast<double>(a_size);
  cost.per_b =
      (weights_ || in_place_ != nullptr ? 0.012 : 0.025) * static_cast<double>(size_of(b_.dtype));
}

inline void PackedMultiplier::load_a(const Block& block, const Pass& pass, std::int64_t k,
                                     std::int64_t depth, Tile& tile) const {
  const std::byte* from = a_.at(block.origin[kA], pass.row, k);
  if (copy_a_ == nullptr) {
    tile.a = from;
    tile.a_row_stride = a_.row_stride;
    tile.a_step = a_.column_stride * tiles_->group;
    tile.a_next = block.next[kA];
    return;
  }
  const std::int64_t size = size_of(tiles_->a_type);
  tile.a = pass.scratch;
  tile.a_row_stride = depth * size;
  tile.a_step = size * tiles_->group;
  tile.a_next = pass.rows * tile.a_row_stride;
  // Rows and products that follow without a gap are copied as one.
  MatrixCopy copy{from,      a_.row_stride, a_.column_stride, pass.scratch, tile.a_row_stride, size,
                  pass.rows, depth};
  std::int64_t count = block.count;
  if (block.next[kA] == pass.rows * a_.row_stride) copy.rows *= std::exchange(count, 1);
  if (a_.row_stride == depth * a_.column_stride) copy.columns *= std::exchange(copy.rows, 1);
  for (; count > 0; --count) {
    copy_a_(copy);
    copy.from += block.next[kA];
    copy.to += tile.a_next;
  }
}

inline void PackedMultiplier::repack(const Block& block, std::byte* from, std::int64_t columns,
                                     std::byte* to, Tile& tile) const {
  tile.b = to;
  if (block.count > 1 && block.next[kB] == columns * b_.column_stride &&
      b_.has_contiguous_columns()) {
    // Transposed products side by side are one wide matrix, which fills the vectors.
    packer_->pack(from, tile.depth, columns * block.count, to);
    tile.b_step = packer_->step_bytes(columns * block.count);
    tile.b_next = columns * tiles_->group * size_of(tiles_->b_type);
    return;
  }
  tile.b_step = packer_->step_bytes(columns);
  tile.b_next = packer_->bytes(tile.depth, columns);
  if (block.next[kB] == tile.depth * b_.row_stride && (tile.depth & (tiles_->group - 1)) == 0) {
    return packer_->pack(from, tile.depth * block.count, columns, to);
  }
  for (std::int64_t i = 0; i < block.count; ++i) {
    packer_->pack(from + i * block.next[kB], tile.depth, columns, to + i * tile.b_next);
  }
}

// Also aims the prefetch at what follows the panel.
inline const TileKernels& PackedMultiplier::load_b(const Block& block, const Pass& pass,
                                                   std::int64_t column, std::int64_t columns,
                                                   std::int64_t k, Tile& tile) const {
  tile.b_next = block.next[kB];
  if (weights_) {
    const PanelPacker& panels = weights_->panels();
    tile.b_step = panels.step_bytes(columns);
    tile.b = block.origin[kB] + weights_->offset(column) + panels.steps(k) * tile.b_step;
    const bool is_one_tile = pass.rows <= kTileRows;
    tile.prefetch = tile.b + (is_one_tile ? kAhead : panels.steps(tile.depth) * tile.b_step);
    tile.prefetch_step = tile.b_step;
    return *tiles_;
  }
  std::byte* from = b_.at(block.origin[kB], k, column);
  if (pass.is_in_place && (in_place_->masks || (columns & (in_place_->lanes - 1)) == 0)) {
    tile.b = from;
    tile.b_step = b_.row_stride * in_place_->group;
    tile.prefetch = from + (sweeps_ ? 512 : kAhead);
    tile.prefetch_step = tile.b_step;
    return *in_place_;
  }
  repack(block, from, columns, pass.scratch + b_offset_, tile);
  tile.prefetch = tile.b;
  tile.prefetch_step = 0;
  return *tiles_;
}

inline void PackedMultiplier::multiply_panel(const Block& block, const Pass& pass,
                                             std::int64_t column, std::int64_t k, Tile tile) const {
  const std::int64_t columns = std::min(column_step, block.column + block.columns - column);
  const TileKernels& tiles = load_b(block, pass, column, columns, k, tile);
  const std::int64_t vectors = (columns - 1) >> std::countr_zero<std::uint64_t>(tiles.lanes);
  tile.last_lanes = columns - vectors * tiles.lanes;
  tile.accumulate = k > 0;
  const bool is_direct = epilogue_.is_identity && (tiles.masks || tile.last_lanes == tiles.lanes);
  if (is_direct) {
    tile.sums = epilogue_.out.at(block.origin[kOut], pass.row, column);
    tile.sums_stride = epilogue_.out.row_stride;
    tile.sums_next = block.next[kOut];
  } else {
    tile.sums = pass.scratch + sums_offset_ + (column - pass.first_column) * size_of(epilogue_.sum);
    tile.sums_stride = pass.sums_stride;
    tile.sums_next = pass.rows * pass.sums_stride;
  }
  const bool finishes = !is_direct && k + tile.depth == block.depth;

  // Tiles of even height, since a short one has too few sums to hide the multiplier's latency.
  const auto count = static_cast<std::uint32_t>(ceil_div(pass.rows, kTileRows));
  const std::uint32_t height = static_cast<std::uint32_t>(pass.rows) / count;
  const std::uint32_t taller = static_cast<std::uint32_t>(pass.rows) % count;
  // Each tile prefetches its share of the next panel.
  if (weights_)
    tile.prefetch_step = (static_cast<std::uint32_t>(tile.prefetch_step) + count - 1) / count;
  tile.prefetch_spread = weights_ && count > 1 ? tile.prefetch_step / 4 : kLine;
  for (std::int64_t i = 0, row = pass.row; i < count; ++i) {
    const std::int64_t rows = height + (i < taller ? 1 : 0);
    tiles.kernels[vectors][rows - 1](tile);
    if (finishes) {
      epilogue_.apply(block,
                      {tile.sums, tile.sums_stride, tile.sums_next, row, rows, column, columns});
    }
    row += rows;
    tile.a += rows * tile.a_row_stride;
    tile.sums += rows * tile.sums_stride;
    if (weights_) tile.prefetch += tile.prefetch_step * weights_->panels().steps(tile.depth);
  }
}

inline void PackedMultiplier::multiply_rows(const Block& block, Pass pass) const {
  const bool sweeps = pass.is_in_place && sweeps_;
  const bool loads_a_once = copy_a_ == nullptr || block.depth <= copied_depth_;
  // Otherwise each panel is finished before the next, so that packed weights stream in order.
  const std::int64_t width = sweeps || !loads_a_once ? wide_columns_ : column_step;
  const std::int64_t depth =
      even_share(block.depth, sweeps ? std::min(kSweepDepth, blocking_.depth) : blocking_.depth, 4);
  const std::int64_t end = block.column + block.columns;
  const std::int64_t lanes = tiles_->lanes;
  pass.sums_stride = std::min(width, (block.columns + lanes - 1) & -lanes) * size_of(epilogue_.sum);

  Tile tile;
  tile.count = block.count;
  if (loads_a_once) load_a(block, pass, 0, block.depth, tile);
  const std::byte* const a = tile.a;
  for (pass.first_column = block.column; pass.first_column < end; pass.first_column += width) {
    const std::int64_t last = std::min(end, pass.first_column + width);
    // Runs once even with no depth, for the sake of the epilogue.
    for (std::int64_t k = 0; k == 0 || k < block.depth; k += std::max<std::int64_t>(depth, 1)) {
      tile.depth = std::min(depth, block.depth - k);
      if (loads_a_once) {
        tile.a = a + (k >> (tiles_->group / 2)) * tile.a_step;
      } else {
        load_a(block, pass, k, tile.depth, tile);
      }
      for (std::int64_t column = pass.first_column; column < last; column += column_step) {
        multiply_panel(block, pass, column, k, tile);
      }
    }
  }
}

void PackedMultiplier::multiply(const Block& block, std::byte* scratch) const {
  const bool is_in_place = in_place_ != nullptr && block.rows < blocking_.repack;
  const std::int64_t rows = even_share(block.rows, blocking_.rows, kTileRows);
  for (std::int64_t done = 0; done < block.rows; done += rows) {
    multiply_rows(block,
                  {scratch, block.row + done, std::min(rows, block.rows - done), is_in_place});
  }
}

}  // namespace opsel::dnn::cpu
