// The loops of a PackedMultiplier.
#include "dnn/cpu/matmul/packed_multiplier.h"

#include <algorithm>
#include <bit>

#include "dnn/cpu/matmul/copy_each.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// A sweep reads as many rows of b at once as the hardware follows as separate streams. A tall one
// takes more, since it spends longer on moving its sums.
constexpr std::int64_t kSweepDepth = 32;
constexpr std::int64_t kTallSweepDepth = 64;
// Few, so that the epilogue's stores overlap the next tiles' arithmetic.
constexpr std::int64_t kTilesPerEpilogue = 2;
constexpr std::int64_t kNarrowTilesPerEpilogue = 8;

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

}  // namespace

// Some rows of a block, on their way across its columns.
struct PackedMultiplier::Pass {
  const Block& block;
  Tile& tile;
  std::byte* scratch;
  std::int64_t row;
  std::int64_t rows;
  bool is_in_place;
  std::int64_t first_column = 0;  // Of the sums in the scratch.
  std::int64_t sums_stride = 0;
  std::int64_t b_column = 0;  // The bytes that b moves by for each column, over whole panels.
  bool prefetches_next_block = false;
};

// `across` tiles' columns side by side, from term `k` of the block.
struct PackedMultiplier::Panels {
  std::int64_t width() const { return across * columns; }

  std::int64_t column;
  std::int64_t columns;  // Of one tile.
  std::int64_t across;
  std::int64_t k;
};

[[gnu::always_inline]] inline void PackedMultiplier::load_a(Pass& pass, std::int64_t k,
                                                            std::int64_t depth) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  const std::byte* from = a_.at(block.origin[kA], pass.row, block.term + k);
  if (a_packer_) {
    tile.a = {pass.scratch, a_packer_->word_bytes(), a_packer_->bytes(depth, pass.rows)};
    tile.a_step = a_packer_->step_bytes(pass.rows);
    return a_packer_->pack_each(from, block.next[kA], block.count, depth, pass.rows, pass.scratch);
  }
  if (copy_a_ == nullptr) {
    tile.a = {from, a_.row_stride, block.next[kA]};
    tile.a_step = a_.column_stride * tiles_->group;
    return;
  }
  const std::int64_t size = size_of(tiles_->a_type);
  tile.a = {pass.scratch, depth * size, pass.rows * depth * size};
  tile.a_step = size * tiles_->group;
  copy_each(
      copy_a_,
      {from, a_.row_stride, a_.column_stride, pass.scratch, tile.a.stride, size, pass.rows, depth},
      block.next[kA], block.count);
}

void PackedMultiplier::repack(const Block& block, const std::byte* from, std::int64_t columns,
                              std::byte* to, Tile& tile) const {
  const std::int64_t count = block.count;
  const std::int64_t next = block.next[kB];
  const std::int64_t depth = tile.depth;
  if (count > 1 && next == columns * b_.column_stride && b_.has_contiguous_columns()) {
    // Transposed products side by side are one wide matrix, which fills the vectors.
    tile.b = {to, packer_->step_bytes(columns * count), columns * packer_->word_bytes()};
    return packer_->pack(from, depth, columns * count, to);
  }
  tile.b = {to, packer_->step_bytes(columns), packer_->bytes(depth, columns)};
  packer_->pack_each(from, next, count, depth, columns, to);
}

// Returns the kernels that read it. Sets b's `next` for the next product.
[[gnu::always_inline]] inline const TileKernels& PackedMultiplier::load_b(
    Pass& pass, const Panels& panels) const {
  const Block& block = pass.block;
  const std::int64_t k = block.term + panels.k;
  if (weights) {
    const PanelPacker& packer = weights->panels();
    const std::int64_t step = packer.step_bytes(std::min(panels.columns, column_step));
    pass.b_column = weights->offset(1);
    pass.tile.b = {block.origin[kB] + weights->offset(panels.column) + packer.steps(k) * step, step,
                   block.next[kB]};
    return *tiles_;
  }
  const std::byte* from = b_.at(block.origin[kB], k, panels.column);
  if (pass.is_in_place && !in_place_->reads_padding(panels.columns)) {
    pass.b_column = b_.column_stride;
    pass.tile.b = {from, b_.row_stride * in_place_->group, block.next[kB]};
    return *in_place_;
  }
  pass.b_column = packer_->word_bytes();
  repack(block, from, panels.width(), pass.scratch + b_offset_, pass.tile);
  return *tiles_;
}

// Repacking reads in an order that the hardware cannot follow. So a small block prefetches a and b
// of the next one, spread over all its steps.
[[gnu::always_inline]] inline void PackedMultiplier::aim_at_next_block(Pass& pass) const {
  const Block& block = pass.block;
  const std::int64_t terms = block.count * block.depth;
  const std::int64_t bytes =
      terms * std::max(block.columns * size_of(b_.dtype), block.rows * size_of(a_.dtype));
  if (bytes > prefetched_block_bytes_ || block.next[kB] == 0 || pass.rows != block.rows) return;
  const std::int64_t vectors = ceil_div(std::min(block.columns, column_step), tiles_->lanes);
  const std::int64_t steps = packer_->steps(terms) * Stack(pass.rows, vectors).tiles *
                             ceil_div(block.columns, column_step);
  Tile& tile = pass.tile;
  tile.prefetch.data = block.origin[kB] + block.count * block.next[kB];
  tile.prefetch_gap = block.origin[kA] + block.count * block.next[kA] - tile.prefetch.data;
  tile.prefetch.stride = std::min(kLine, bytes / (steps + 1) + 1);
  pass.prefetches_next_block = true;
}

// A large block prefetches the next panel of packed weights, or the columns that it will be made
// from. One that makes a single pass over b leaves it to the hardware, which software prefetches
// only disturb.
[[gnu::always_inline]] inline void PackedMultiplier::aim_at_next_panel(Pass& pass,
                                                                       const Panels& panels,
                                                                       std::int64_t tiles) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  tile.prefetch = {tile.b.data, 0, 0};
  tile.prefetch_gap = 0;
  if (streams_ && pass.is_in_place && panels.across > 1 && panels.k + tile.depth < block.depth) {
    const std::int64_t bytes = tile.depth * b_.row_stride;
    tile.prefetch = {tile.b.data + bytes, b_.row_stride / (2 * panels.across * tiles), 0};
    tile.prefetch_gap = bytes / 2;
  }
  if (tiles == 1 || panels.across > 1) return;
  // Memory that may not be mapped is left alone, since each prefetch of it is slow.
  const std::int64_t next_column = panels.column + panels.columns;
  const bool is_last = next_column == block.column + block.columns;
  std::int64_t step_bytes = tile.b.stride;
  if (weights) {
    if (is_last && panels.k + tile.depth == block.depth && block.next[kB] == 0) return;
    tile.prefetch.data += weights->panels().steps(tile.depth) * step_bytes;
  } else {
    if (is_last || !prefetches_columns_) return;
    const std::int64_t term_bytes = column_step * size_of(b_.dtype);
    step_bytes = term_bytes * tiles_->group;
    tile.prefetch.data = b_.at(block.origin[kB], 0, next_column) + panels.k * term_bytes;
  }
  tile.prefetch_gap = (tile.depth >> (tiles_->group / 2)) * step_bytes / 2;
  tile.prefetch.stride = ceil_div(step_bytes, 2 * tiles);
}

// In a sweep the first tile leaves b to the hardware. The next few each prefetch their share of the
// lines in the rows that follow.
void PackedMultiplier::aim_at_next_rows(Tile& tile, std::int64_t share, std::int64_t columns,
                                        std::int64_t group) const {
  const std::int64_t offset = share * 2 * kLine / group;
  tile.prefetch = {tile.b.data + tile.depth * b_.row_stride + offset,
                   offset < columns * b_.column_stride ? tile.b.stride : 0, tile.b.next};
  tile.prefetch_gap = group == 1 ? kLine : b_.row_stride;
}

// Decides where the tiles' sums come from and go. Returns whether they then need the epilogue.
[[gnu::always_inline]] inline bool PackedMultiplier::route_sums(Pass& pass,
                                                                const TileKernels& tiles,
                                                                const Panels& panels) const {
  const Block& block = pass.block;
  Tile& tile = pass.tile;
  // Sums that are not final stay out of the output, whose lines other threads may share.
  const std::int64_t size = size_of(epilogue_.sum);
  std::byte* const sums = pass.scratch + sums_offset_;
  tile.to = {sums + (panels.column - pass.first_column) * size, pass.sums_stride,
             pass.rows * pass.sums_stride};
  tile.from = {panels.k == 0 ? nullptr : tile.to.data, tile.to.stride, tile.to.next};
  tile.added = {};
  tile.to_type = epilogue_.sum;

  const bool is_final = panels.k + tile.depth >= block.depth;
  const DType type = epilogue_.out.dtype;
  if (is_final && (epilogue_.is_identity || (epilogue_.is_affine && tiles.can_store_f32_as(type) &&
                                             (block.count == 1 || block.next[kBias] == 0)))) {
    tile.to = {epilogue_.out.at(block.origin[kOut], pass.row, panels.column),
               epilogue_.out.row_stride, block.next[kOut]};
    tile.to_type = type;
    if (epilogue_.only_rounds) return false;
    epilogue_.make_added(block, panels.column, panels.width(), pass.scratch + added_offset_);
    tile.added.data = pass.scratch + added_offset_;
    tile.alpha = static_cast<float>(epilogue_.alpha);
    return false;
  }
  // The scratch has room for whole vectors, which are quicker to store.
  if (tiles.reads_padding(panels.columns)) tile.last_lanes = tiles.lanes;
  if (!is_final) return false;
  if (panels.k == 0) {
    // Sums that are final at once all pass through one small place. Narrow rows of them lie end to
    // end, which fills the epilogue's vectors. Each overwrites what the last one stored past its
    // end.
    const std::int64_t width = panels.width();
    const bool is_narrow = width < tiles.lanes;
    const std::int64_t stride =
        size * (is_narrow ? width : (width + tiles.lanes - 1) & -tiles.lanes);
    tile.to = {sums, stride, pass.rows * stride};
  }
  return true;
}

[[gnu::always_inline]] inline void PackedMultiplier::multiply_panels(Pass& pass,
                                                                     const Panels& panels) const {
  const Block& block = pass.block;
  const auto& [column, columns, across, k] = panels;
  Tile& tile = pass.tile;
  const TileKernels& tiles = load_b(pass, panels);
  tile.b_panel = column_step * pass.b_column;
  const std::int64_t whole = (columns - 1) >> std::countr_zero<std::uint64_t>(tiles.lanes);
  tile.last_lanes = columns - whole * tiles.lanes;
  const Stack stack(pass.rows, whole + 1);
  if (!pass.prefetches_next_block) aim_at_next_panel(pass, panels, stack.tiles);
  const bool needs_epilogue = route_sums(pass, tiles, panels);

  // A kernel's run goes across the products, else across the panels, else down the rows.
  const bool runs_down = block.count == 1 && across == 1;
  const bool prefetches_rows =
      across > 1 && pass.is_in_place && !streams_ && k + tile.depth < block.depth;
  const std::byte* const a = tile.a.data;
  if (across > 1) {
    tile.a.next = 0;
    tile.b.next = columns * pass.b_column;
    tile.from.next = tile.added.next = columns * size_of(epilogue_.sum);
    tile.to.next = columns * size_of(tile.to_type);
  }
  tile.prefetch.next = (tile.depth >> (tiles.group / 2)) * tile.prefetch.stride;
  if (prefetches_rows && is_beyond_cache_ && stack.tiles == 1 && pass.rows > 2 &&
      tiles.group == 1) {
    // A lone tile this tall takes too little of each row for the hardware to keep memory busy.
    tile.prefetch = {tile.b.data + tile.depth * b_.row_stride, tile.b.stride, tile.b.next};
    tile.prefetch_gap = tile.b.next / 2;
  }
  for (std::int64_t done = 0, row = pass.row; done < stack.tiles;) {
    const bool is_tall = done < stack.tall_tiles;
    const std::int64_t height = stack.height - (is_tall ? 0 : 1);
    std::int64_t down = 1;
    if (runs_down) {
      down = (is_tall ? stack.tall_tiles : stack.tiles) - done;
      if (needs_epilogue) {
        down = std::min(down, whole == 0 ? kNarrowTilesPerEpilogue : kTilesPerEpilogue);
      }
      tile.a.next = height * tile.a.stride;
      tile.b.next = 0;
      tile.from.next = height * tile.from.stride;
      tile.to.next = height * tile.to.stride;
    }
    if (done > 0 && prefetches_rows) aim_at_next_rows(tile, done - 1, columns, tiles.group);
    tile.count = block.count * across * down;
    (columns > column_step ? tiles.flat[height - 1] : tiles.kernels[whole][height - 1])(tile);
    const std::int64_t rows = down * height;
    if (needs_epilogue) {
      epilogue_.apply(
          block, {tile.to.data, tile.to.stride, tile.to.next, row, rows, column, panels.width()});
    }
    done += down;
    row += rows;
    tile.a.data += rows * tile.a.stride;
    if (!needs_epilogue || k > 0) tile.to.data += rows * tile.to.stride;
    if (tile.from.data != nullptr) tile.from.data += rows * tile.from.stride;
    tile.prefetch.data += tile.count * tile.prefetch.next;
  }
  tile.a.data = a;
}

// Whether a last panel of less than a vector can move back over columns that are finished.
bool PackedMultiplier::can_repeat_columns(const Block& block, std::int64_t depth_at_once) const {
  const bool updates_bias = epilogue_.bias.is_read && block.origin[kBias] == block.origin[kOut];
  return !weights && block.columns >= tiles_->lanes && block.depth <= depth_at_once &&
         !updates_bias;
}

void PackedMultiplier::multiply_rows(const Block& block, std::int64_t row, std::int64_t rows,
                                     std::byte* scratch) const {
  Tile tile;
  Pass pass{block, tile, scratch, row, rows, is_in_place(block)};
  const bool is_shallow = block.depth <= shallow_depth_ && shallow_columns_ > 0 && block.count == 1;
  const bool sweeps = pass.is_in_place && sweeps_ && !is_shallow;
  const bool loads_a_once = (copy_a_ == nullptr && !a_packer_) || block.depth <= copied_depth_;
  const bool is_flat = pass.rows <= kFlatTileRows && column_step == tiles_->panel &&
                       (weights || pass.is_in_place || is_shallow);
  const std::int64_t widest =
      is_flat ? tiles_->flat_panels[pass.rows - 1] * column_step : column_step;
  // Otherwise each panel is finished before the next, so that packed weights stream in order.
  const std::int64_t width = is_shallow                ? shallow_columns_
                             : sweeps || !loads_a_once ? wide_columns_
                                                       : widest;
  const std::int64_t swept = rows > 2 * kTileRows ? kTallSweepDepth : kSweepDepth;
  const std::int64_t depth =
      even_share(block.depth, sweeps ? std::min(swept, blocking_.depth) : blocking_.depth, 4);
  const std::int64_t end = block.column + block.columns;
  const std::int64_t lanes = tiles_->lanes;
  pass.sums_stride = std::min(width, (block.columns + lanes - 1) & -lanes) * size_of(epilogue_.sum);
  if (!weights && !pass.is_in_place) aim_at_next_block(pass);

  if (loads_a_once) load_a(pass, 0, block.depth);
  const std::byte* const a = loads_a_once ? tile.a.data : nullptr;
  for (pass.first_column = block.column; pass.first_column < end; pass.first_column += width) {
    const std::int64_t last = std::min(end, pass.first_column + width);
    // Runs once even with no depth, for the sake of the epilogue.
    for (std::int64_t k = 0; k == 0 || k < block.depth; k += std::max<std::int64_t>(depth, 1)) {
      tile.depth = std::min(depth, block.depth - k);
      if (loads_a_once) {
        tile.a.data = a + (k >> (tiles_->group / 2)) * tile.a_step;
      } else {
        load_a(pass, k, tile.depth);
      }
      for (std::int64_t column = pass.first_column; column < last;) {
        const std::int64_t rest = last - column;
        const std::int64_t columns = rest >= widest ? widest : std::min(rest, column_step);
        Panels panels{column, columns, is_shallow || sweeps ? rest / columns : 1, k};
        if (tiles_->reads_padding(columns) && can_repeat_columns(block, depth)) {
          panels = {end - lanes, lanes, 1, k};
        }
        multiply_panels(pass, panels);
        column += panels.width();
      }
    }
  }
}

void PackedMultiplier::multiply(const Block& block, std::byte* scratch) const {
  if (blocking_.is_frugal) {
    scratch = static_cast<std::byte*>(__builtin_alloca(stack_bytes_ + kLine));
    scratch += -reinterpret_cast<std::uintptr_t>(scratch) % kLine;
  }
  if (block.columns <= column_step && block.rows <= blocking_.rows &&
      block.depth <= std::min(blocking_.depth, copied_depth_) && !sweeps_) {
    // Small blocks are many, and the loops would cost them a fifth of their time.
    Tile tile;
    tile.depth = block.depth;
    Pass pass{block, tile, scratch, block.row, block.rows, is_in_place(block), block.column};
    if (!weights && !pass.is_in_place) aim_at_next_block(pass);
    load_a(pass, 0, block.depth);
    return multiply_panels(pass, {block.column, block.columns, 1, 0});
  }
  const std::int64_t rows = even_share(block.rows, blocking_.rows, kTileRows);
  for (std::int64_t done = 0; done < block.rows; done += rows) {
    multiply_rows(block, block.row + done, std::min(rows, block.rows - done), scratch);
  }
}

}  // namespace opsel::dnn::cpu
