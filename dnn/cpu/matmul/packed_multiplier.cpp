#include "dnn/cpu/matmul/packed_multiplier.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::int64_t kLine = 64;
// A sweep reads as many rows of b at once as the hardware follows as separate streams.
constexpr std::int64_t kSweepDepth = 32;
constexpr std::int64_t kSweepSumBytes = 64 << 10;
// Few, so that the epilogue's stores overlap the next tiles' arithmetic.
constexpr std::int64_t kTilesPerEpilogue = 2;
constexpr std::int64_t kMaxCopiedDepth = 8192;
// Small products run several at a time, in about this much of the first-level cache.
constexpr std::int64_t kSmallProductBytes = 32 << 10;

// Rows in tiles of even height, since a short one has too few sums to hide the multiplier's
// latency.
struct Stack {
  Stack(std::int64_t rows, std::int64_t vectors)
      : tiles(vectors == 1 ? ceil_div(rows, kNarrowTileRows) : ceil_div(rows, kTileRows)),
        height(tiles == 1 ? rows : ceil_div(rows, tiles)),
        tall_tiles(rows - (height - 1) * tiles) {}

  std::int64_t tiles;
  std::int64_t height;
  std::int64_t tall_tiles;  // The others are one row shorter.
};

// The even share of `total` that is at most `most`, in whole steps.
std::int64_t even_share(std::int64_t total, std::int64_t most, std::int64_t step) {
  return total <= most ? total
                       : std::min(most, round_up(ceil_div(total, ceil_div(total, most)), step));
}

}  // namespace

// Some rows of a block, on their way across its columns.
struct PackedMultiplier::Pass {
  Pass(const Block& block, std::byte* scratch, std::int64_t row, std::int64_t rows,
       bool is_in_place)
      : block(block), scratch(scratch), row(row), rows(rows), is_in_place(is_in_place) {}

  const Block& block;
  std::byte* scratch;
  std::int64_t row;
  std::int64_t rows;
  bool is_in_place;
  std::int64_t first_column = 0;  // Of the sums in the scratch.
  std::int64_t sums_stride = 0;
  bool is_long = false;  // Its sums are totalled stretch by stretch.
  bool prefetches_next_block = false;
  Tile tile;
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
  // Even panels avoid a last one of a single vector, which is slow. Packed ones have one width.
  const std::int64_t panel = column_step =
      work.has_constant_weights
          ? tiles_->panel
          : even_share(round_up(std::max<std::int64_t>(product.columns, 1), tiles_->lanes),
                       tiles_->panel, tiles_->lanes);
  if (work.has_constant_weights) {
    weights.emplace(product, machine.isa);
  } else {
    packer_.emplace(b_, *tiles_, machine.isa);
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

  lay_out_scratch(work);
  // Prefetching costs more than it gains on operands that stay in the caches.
  prefetched_block_bytes_ =
      work.bytes > static_cast<double>(8 * machine.l2_bytes) ? machine.l2_bytes / 8 : -1;

  // Two multipliers at 3.5 GHz, and the bandwidth of a shared cache.
  const std::int64_t terms_per_lane = tiles_->a_type == DType::kF32 ? 1 : tiles_->group;
  cost.lanes = static_cast<double>(tiles_->lanes);
  cost.per_term = 1 / (7.0 * static_cast<double>(tiles_->lanes * terms_per_lane));
  cost.per_a = 0.01 * static_cast<double>(size_of(tiles_->a_type));
  cost.per_b =
      (weights || in_place_ != nullptr ? 0.012 : 0.025) * static_cast<double>(size_of(b_.dtype));
}

// A copy of some rows of a, a panel of b, sums that are not yet final, the totals of their
// stretches, and a row of the bias.
void PackedMultiplier::lay_out_scratch(const Work& work) {
  const Product& product = work.product;
  const std::int64_t a_size = size_of(tiles_->a_type);
  const std::int64_t sum_size = size_of(epilogue_.sum);
  const std::int64_t rows = std::clamp<std::int64_t>(product.rows, 1, blocking_.rows);
  const std::int64_t depth = std::min(product.depth, blocking_.depth);
  const std::int64_t columns = round_up(product.columns, tiles_->lanes);
  const std::int64_t flat_columns = tiles_->flat_panels[0] * column_step;
  copied_depth_ = product.depth <= kMaxCopiedDepth && !blocking_.is_frugal ? product.depth : depth;
  const std::int64_t swept_rows = sweeps_ ? std::min(rows, blocking_.repack) : rows;
  wide_columns_ =
      flat_columns *
      std::clamp<std::int64_t>(kSweepSumBytes / (swept_rows * sum_size * flat_columns), 2, 32);
  if (blocking_.is_frugal) wide_columns_ = flat_columns;
  const bool copies_a_in_parts = copy_a_ != nullptr && copied_depth_ < product.depth;

  const std::int64_t a_bytes = copy_a_ == nullptr ? 0 : rows * copied_depth_ * a_size;
  const std::int64_t b_bytes = packer_ ? packer_->bytes(depth, std::min(column_step, columns)) : 0;
  const auto sums = [&](std::int64_t height, std::int64_t width) {
    return std::min(rows, height) * std::min(columns, width) * sum_size;
  };
  const std::int64_t sums_bytes =
      std::max({sums(rows, copies_a_in_parts ? wide_columns_ : column_step),
                sums(kFlatTileRows, flat_columns), sums(sweeps_ ? swept_rows : 0, wide_columns_)});
  if (product.rows == rows && product.depth == depth && !sweeps_) {
    const std::int64_t touched = sums_bytes + depth * (rows * a_size + columns * sum_size) + 1;
    most_products = std::clamp<std::int64_t>(kSmallProductBytes / touched, 1, work.count);
  }
  b_offset_ = round_up(most_products * a_bytes, kLine);
  sums_offset_ = b_offset_ + round_up(most_products * b_bytes, kLine) + kLine;
  const std::int64_t all_sums = round_up(most_products * sums_bytes, kLine);
  totals_offset_ = sums_offset_ + all_sums;
  added_offset_ = totals_offset_ + (is_long(product.depth) ? all_sums : 0);
  (blocking_.is_frugal ? stack_bytes_ : scratch_bytes) = added_offset_ + flat_columns * sum_size;
}

inline void PackedMultiplier::load_a(Pass& pass, std::int64_t k, std::int64_t depth) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  const std::byte* from = a_.at(block.origin[kA], pass.row, k);
  if (copy_a_ == nullptr) {
    tile.a = {from, a_.row_stride, block.next[kA]};
    tile.a_step = a_.column_stride * tiles_->group;
    return;
  }
  const std::int64_t size = size_of(tiles_->a_type);
  tile.a = {pass.scratch, depth * size, pass.rows * depth * size};
  tile.a_step = size * tiles_->group;
  // Rows and products that follow without a gap are copied as one.
  MatrixCopy copy{from,          a_.row_stride, a_.column_stride, pass.scratch,
                  tile.a.stride, size,          pass.rows,        depth};
  std::int64_t count = block.count;
  if (block.next[kA] == pass.rows * a_.row_stride) copy.rows *= std::exchange(count, 1);
  if (a_.row_stride == depth * a_.column_stride) copy.columns *= std::exchange(copy.rows, 1);
  for (; count > 0; --count) {
    copy_a_(copy);
    copy.from += block.next[kA];
    copy.to += tile.a.next;
  }
}

inline void PackedMultiplier::repack(Pass& pass, const std::byte* from,
                                     std::int64_t columns) const {
  const std::int64_t count = pass.block.count;
  const std::int64_t next = pass.block.next[kB];
  const std::int64_t depth = pass.tile.depth;
  std::byte* const to = pass.scratch + b_offset_;
  if (count > 1 && next == columns * b_.column_stride && b_.has_contiguous_columns()) {
    // Transposed products side by side are one wide matrix, which fills the vectors.
    pass.tile.b = {to, packer_->step_bytes(columns * count),
                   columns * tiles_->group * size_of(tiles_->b_type)};
    return packer_->pack(from, depth, columns * count, to);
  }
  pass.tile.b = {to, packer_->step_bytes(columns), packer_->bytes(depth, columns)};
  if (next == depth * b_.row_stride && (depth & (tiles_->group - 1)) == 0) {
    return packer_->pack(from, depth * count, columns, to);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    packer_->pack(from + i * next, depth, columns, to + i * pass.tile.b.next);
  }
}

inline const TileKernels& PackedMultiplier::load_b(Pass& pass, std::int64_t column,
                                                   std::int64_t columns, std::int64_t k) const {
  const Block& block = pass.block;
  if (weights) {
    const PanelPacker& panels = weights->panels();
    const std::int64_t step = panels.step_bytes(std::min(columns, column_step));
    pass.tile.b_panel = weights->offset(column_step);
    pass.tile.b = {block.origin[kB] + weights->offset(column) + panels.steps(k) * step, step,
                   block.next[kB]};
    return *tiles_;
  }
  const std::byte* from = b_.at(block.origin[kB], k, column);
  pass.tile.b_panel = column_step * b_.column_stride;
  if (pass.is_in_place && (in_place_->masks || (columns & (in_place_->lanes - 1)) == 0)) {
    pass.tile.b = {from, b_.row_stride * in_place_->group, block.next[kB]};
    return *in_place_;
  }
  repack(pass, from, columns);
  return *tiles_;
}

// Repacking reads in an order that the hardware cannot follow. So a small block prefetches a and b
// of the next one, spread over all its steps.
inline void PackedMultiplier::aim_at_next_block(Pass& pass) const {
  const Block& block = pass.block;
  const std::int64_t terms = block.count * block.depth;
  const std::int64_t bytes =
      terms * std::max(block.columns * size_of(b_.dtype), block.rows * size_of(a_.dtype));
  if (bytes > prefetched_block_bytes_ || block.next[kB] == 0 || pass.rows != block.rows) return;
  const std::int64_t vectors = ceil_div(std::min(block.columns, column_step), tiles_->lanes);
  const std::int64_t steps = packer_->steps(terms) * Stack(pass.rows, vectors).tiles *
                             ceil_div(block.columns, column_step);
  Tile& tile = pass.tile;
  tile.prefetch = block.origin[kB] + block.count * block.next[kB];
  tile.prefetch_gap = block.origin[kA] + block.count * block.next[kA] - tile.prefetch;
  tile.prefetch_step = std::min(kLine, bytes / (steps + 1) + 1);
  pass.prefetches_next_block = true;
}

// A large block prefetches the next panel of packed weights. One that makes a single pass over b
// leaves it to the hardware, which software prefetches only disturb.
inline void PackedMultiplier::aim_at_next_panel(Pass& pass, std::int64_t tiles) const {
  Tile& tile = pass.tile;
  tile.prefetch = tile.b.data;
  tile.prefetch_gap = tile.prefetch_step = 0;
  if (!weights || tiles == 1) return;
  const std::int64_t bytes = weights->panels().steps(tile.depth) * tile.b.stride;
  tile.prefetch += bytes;
  tile.prefetch_gap = bytes / 2;
  tile.prefetch_step = ceil_div(tile.b.stride, 2 * tiles);
}

// Decides where the tiles' sums come from and go. Returns whether they then need the epilogue.
inline bool PackedMultiplier::route_sums(Pass& pass, const TileKernels& tiles, std::int64_t column,
                                         std::int64_t columns, std::int64_t k) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  const bool fits_output = tiles.masks || tile.last_lanes == tiles.lanes;
  const TileSpan<std::byte> out{epilogue_.out.at(block.origin[kOut], pass.row, column),
                                epilogue_.out.row_stride, block.next[kOut]};
  const bool is_direct = epilogue_.is_identity && fits_output && !pass.is_long;
  const std::int64_t offset = sums_offset_ + (column - pass.first_column) * size_of(epilogue_.sum);
  tile.to = is_direct ? out
                      : TileSpan<std::byte>{pass.scratch + offset, pass.sums_stride,
                                            pass.rows * pass.sums_stride};
  tile.from = {k == 0 || (pass.is_long && k % kStretch == 0) ? nullptr : tile.to.data,
               tile.to.stride, tile.to.next};
  tile.added = nullptr;
  tile.to_type = epilogue_.sum;
  if (is_direct || pass.is_long || k + tile.depth < block.depth) return false;

  const DType type = epilogue_.out.dtype;
  if (!epilogue_.is_affine || !fits_output || (type != DType::kF32 && type != tiles.rounds_to) ||
      (block.count > 1 && block.next[kBias] != 0)) {
    return true;
  }
  tile.to = out;
  tile.to_type = type;
  if (epilogue_.bias.is_read || epilogue_.alpha != 1) {
    auto* added = reinterpret_cast<float*>(pass.scratch + added_offset_);
    epilogue_.make_added(block, column, columns, added);
    tile.added = added;
    tile.alpha = static_cast<float>(epilogue_.alpha);
  }
  return false;
}

// `columns` is one tile's width. `across` such tiles lie side by side, and it is more than 1 only
// in place, for sums that are not yet final.
inline void PackedMultiplier::multiply_panels(Pass& pass, std::int64_t column, std::int64_t columns,
                                              std::int64_t across, std::int64_t k) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  const TileKernels& tiles = load_b(pass, column, columns, k);
  const std::int64_t whole = (columns - 1) >> std::countr_zero<std::uint64_t>(tiles.lanes);
  tile.last_lanes = columns - whole * tiles.lanes;
  const Stack stack(pass.rows, whole + 1);
  if (!pass.prefetches_next_block) aim_at_next_panel(pass, stack.tiles);
  const bool needs_epilogue = route_sums(pass, tiles, column, columns, k);

  // A kernel's run goes across the products, else across the panels, else down the rows.
  const bool runs_down = block.count == 1 && across == 1;
  if (across > 1) {
    tile.a.next = 0;
    tile.b.next = columns * b_.column_stride;
    tile.from.next = tile.to.next = columns * size_of(epilogue_.sum);
  }
  const std::byte* const a = tile.a.data;
  for (std::int64_t done = 0, row = pass.row; done < stack.tiles;) {
    const bool is_tall = done < stack.tall_tiles;
    const std::int64_t height = stack.height - (is_tall ? 0 : 1);
    std::int64_t down = 1;
    if (runs_down) {
      down = (is_tall ? stack.tall_tiles : stack.tiles) - done;
      if (needs_epilogue) down = std::min(down, kTilesPerEpilogue);
      tile.a.next = height * tile.a.stride;
      tile.b.next = 0;
      tile.from.next = height * tile.from.stride;
      tile.to.next = height * tile.to.stride;
    }
    tile.count = block.count * across * down;
    (columns > column_step ? tiles.flat[height - 1] : tiles.kernels[whole][height - 1])(tile);
    const std::int64_t rows = down * height;
    if (needs_epilogue) {
      epilogue_.apply(block,
                      {tile.to.data, tile.to.stride, tile.to.next, row, rows, column, columns});
    }
    done += down;
    row += rows;
    tile.a.data += rows * tile.a.stride;
    tile.to.data += rows * tile.to.stride;
    if (tile.from.data != nullptr) tile.from.data += rows * tile.from.stride;
    tile.prefetch += tile.count * (tile.depth >> (tiles.group / 2)) * tile.prefetch_step;
  }
  tile.a.data = a;
}

bool PackedMultiplier::is_long(std::int64_t depth) const {
  return depth > kStretch && (epilogue_.sum == DType::kF32 || epilogue_.sum == DType::kC64);
}

// Once `done` of the depth ends a stretch, adds its sums to the totals, and finishes the last.
void PackedMultiplier::total_stretch(const Pass& pass, std::int64_t done,
                                     std::int64_t columns) const {
  const Block& block = pass.block;
  if (done % kStretch != 0 && done != block.depth) return;
  const std::int64_t floats = columns * size_of(epilogue_.sum) / size_of(DType::kF32);
  for (std::int64_t row = 0; row < block.count * pass.rows; ++row) {
    std::byte* const start = pass.scratch + row * pass.sums_stride;
    const auto* sums = reinterpret_cast<const float*>(start + sums_offset_);
    auto* totals = reinterpret_cast<float*>(start + totals_offset_);
    for (std::int64_t i = 0; i < floats; ++i)
      totals[i] = done == kStretch ? sums[i] : totals[i] + sums[i];
  }
  if (done != block.depth) return;
  epilogue_.apply(block,
                  {pass.scratch + totals_offset_, pass.sums_stride, pass.rows * pass.sums_stride,
                   pass.row, pass.rows, pass.first_column, columns});
}

inline void PackedMultiplier::multiply_rows(Pass& pass) const {
  const Block& block = pass.block;
  const bool sweeps = pass.is_in_place && sweeps_;
  const bool loads_a_once = copy_a_ == nullptr || block.depth <= copied_depth_;
  const bool is_flat =
      pass.rows <= kFlatTileRows && column_step == tiles_->panel && (weights || pass.is_in_place);
  const std::int64_t widest =
      is_flat ? tiles_->flat_panels[pass.rows - 1] * column_step : column_step;
  // Otherwise each panel is finished before the next, so that packed weights stream in order.
  const std::int64_t width = sweeps || !loads_a_once ? wide_columns_ : widest;
  const std::int64_t depth =
      even_share(block.depth, sweeps ? std::min(kSweepDepth, blocking_.depth) : blocking_.depth, 4);
  const std::int64_t end = block.column + block.columns;
  const std::int64_t lanes = tiles_->lanes;
  pass.sums_stride = std::min(width, (block.columns + lanes - 1) & -lanes) * size_of(epilogue_.sum);
  pass.is_long = is_long(block.depth);
  if (!weights && !pass.is_in_place) aim_at_next_block(pass);

  Tile& tile = pass.tile;
  if (loads_a_once) load_a(pass, 0, block.depth);
  const std::byte* const a = tile.a.data;
  for (pass.first_column = block.column; pass.first_column < end; pass.first_column += width) {
    const std::int64_t last = std::min(end, pass.first_column + width);
    // Runs once even with no depth, for the sake of the epilogue.
    for (std::int64_t k = 0; k == 0 || k < block.depth;
         k += std::max<std::int64_t>(tile.depth, 1)) {
      tile.depth = std::min({depth, block.depth - k, kStretch - k % kStretch});
      if (loads_a_once) {
        tile.a.data = a + (k >> (tiles_->group / 2)) * tile.a_step;
      } else {
        load_a(pass, k, tile.depth);
      }
      const bool joins_panels = sweeps && k + tile.depth < block.depth;
      for (std::int64_t column = pass.first_column; column < last;) {
        const std::int64_t rest = last - column;
        const std::int64_t columns = rest >= widest ? widest : std::min(rest, column_step);
        const std::int64_t across = joins_panels ? rest / columns : 1;
        multiply_panels(pass, column, columns, across, k);
        column += across * columns;
      }
      if (pass.is_long) total_stretch(pass, k + tile.depth, last - pass.first_column);
    }
  }
}

void PackedMultiplier::multiply(const Block& block, std::byte* scratch) const {
  if (blocking_.is_frugal) {
    scratch = static_cast<std::byte*>(__builtin_alloca(stack_bytes_ + kLine));
    scratch += -reinterpret_cast<std::uintptr_t>(scratch) % kLine;
  }
  const bool is_in_place = in_place_ != nullptr && block.rows < blocking_.repack;
  const std::int64_t rows = even_share(block.rows, blocking_.rows, kTileRows);
  for (std::int64_t done = 0; done < block.rows; done += rows) {
    Pass pass(block, scratch, block.row + done, std::min(rows, block.rows - done), is_in_place);
    multiply_rows(pass);
  }
}

}  // namespace opsel::dnn::cpu
