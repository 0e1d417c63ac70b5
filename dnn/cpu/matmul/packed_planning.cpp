// What a PackedMultiplier decides once: how it reads a and b, and how its scratch is laid out.
#include <algorithm>
#include <cstdlib>

#include "dnn/cpu/matmul/packed_multiplier.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::int64_t kSweepSumBytes = 64 << 10;
// With so few bytes in a row of a, writing the output takes as long as the arithmetic.
constexpr std::int64_t kShallowBytes = 128;
// From this many panels, such a product is written along its rows. It keeps this much of b at hand,
// and writes runs that are at most this long, which is no multiple of the cache's 4 KiB ways.
constexpr std::int64_t kShallowPanels = 3;
constexpr std::int64_t kShallowPanelBytes = 16 << 10;
constexpr std::int64_t kShallowRunBytes = 3584;
// So few rows of a shallow output, or of a panel made from a, stay in the cache.
constexpr std::int64_t kShortPassRows = 240;
// With so few rows, passing over this many panels of a b this large takes much of the time.
constexpr std::int64_t kStreamedRows = 12;
constexpr std::int64_t kStreamedPanels = 8;
constexpr std::int64_t kStreamedBytes = 32 << 10;
constexpr std::int64_t kMaxCopiedDepth = 8192;
// Small products run several at a time, in about this much of the first-level cache.
constexpr std::int64_t kSmallProductBytes = 32 << 10;

}  // namespace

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
    packer_.emplace(b_, tiles_->b_type, *tiles_, machine.isa);
    if (forms.in_place && b_.has_contiguous_rows()) {
      in_place_ = &tile_kernels(machine.isa, *forms.in_place);
      const bool has_long_rows = std::abs(b_.row_stride) > 8 * kLine;
      // A narrow tile takes too little of each short row for the hardware to fetch b in time.
      streams_ = !has_long_rows && !tiles_->masks && product.columns >= kStreamedPanels * panel &&
                 b_.row_stride == product.columns * b_.column_stride &&
                 work.typical_rows <= kStreamedRows &&
                 work.typical_depth * b_.row_stride > kStreamedBytes;
      sweeps_ = has_long_rows || streams_;
    }
  }
  const bool is_shallow = work.typical_depth * size_of(tiles_->a_type) <= kShallowBytes;
  // A broadcast can take a's elements from anywhere, but strided ones waste lines if they are
  // reused.
  const bool walks_columns =
      !a_.has_contiguous_rows() && (is_shallow || product.columns <= 2 * panel);
  const bool is_walkable = a_.has_contiguous_rows() || (walks_columns && tiles_->group == 1);
  if (a_.dtype != tiles_->a_type || !is_walkable) {
    if (walks_columns && a_.has_contiguous_columns() &&
        size_of(tiles_->a_type) * tiles_->group == 4) {
      a_packer_.emplace(a_.transposed(), tiles_->a_type, *tiles_, machine.isa);
    } else {
      copy_a_ = copy_kernel(machine.isa, a_.dtype, tiles_->a_type);
    }
  }
  if (a_packer_ || (is_shallow && product.columns > panel)) {
    blocking_.rows = std::min(blocking_.rows, kShortPassRows);
  }

  lay_out_scratch(work);
  // Prefetching costs more than it gains on operands that stay in the caches. The next panel's
  // columns must also lie together, and fit in the cache beside this one's.
  const std::int64_t gap = b_.column_stride - product.depth * size_of(b_.dtype);
  prefetches_columns_ = b_.has_contiguous_columns() && gap >= 0 && gap <= kLine &&
                        b_.column_stride * panel <= machine.l2_bytes / 2 &&
                        work.bytes > static_cast<double>(machine.l2_bytes);
  is_beyond_cache_ = work.bytes > static_cast<double>(16 * machine.l2_bytes);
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

// A copy of some rows of a, panels of b, sums that are not yet final, and a row of the bias.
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
  // Tiles without masks are also small. One call for several of them pays in more products.
  const std::int64_t fewest_panels = tiles_->masks ? kShallowPanels : 2;
  const std::int64_t deepest = (tiles_->masks ? 1 : 2) * kShallowBytes / a_size;
  if (!blocking_.is_frugal && columns >= fewest_panels * column_step) {
    shallow_depth_ = std::min(depth, deepest);
    const std::int64_t terms = std::clamp<std::int64_t>(work.typical_depth, 1, deepest);
    const std::int64_t most = std::min(kShallowPanelBytes / (terms * size_of(tiles_->b_type)),
                                       kShallowRunBytes / sum_size);
    shallow_columns_ = std::max(flat_columns, most / flat_columns * flat_columns);
  }

  std::int64_t a_bytes = copy_a_ == nullptr ? 0 : rows * copied_depth_ * a_size;
  if (a_packer_) a_bytes = a_packer_->bytes(copied_depth_, rows);
  const std::int64_t b_bytes =
      packer_ ? std::max(packer_->bytes(depth, std::min(column_step, columns)),
                         packer_->bytes(shallow_depth_, std::min(shallow_columns_, columns)))
              : 0;
  const auto sums = [&](std::int64_t height, std::int64_t width) {
    return std::min(rows, height) * std::min(columns, width) * sum_size;
  };
  const bool copies_a_in_parts = a_bytes > 0 && copied_depth_ < product.depth;
  const std::int64_t sums_bytes =
      std::max({sums(rows, copies_a_in_parts ? wide_columns_ : column_step),
                sums(kFlatTileRows, flat_columns), sums(sweeps_ ? swept_rows : 0, wide_columns_),
                sums(kTileRows, shallow_columns_)});
  if (product.rows == rows && product.depth == depth && !sweeps_) {
    const std::int64_t touched = sums_bytes + depth * (rows * a_size + columns * sum_size) + 1;
    most_products = std::clamp<std::int64_t>(kSmallProductBytes / touched, 1, work.count);
  }
  b_offset_ = round_up(most_products * a_bytes, kLine);
  sums_offset_ = b_offset_ + round_up(most_products * b_bytes, kLine) + kLine;
  added_offset_ = sums_offset_ + round_up(most_products * sums_bytes, kLine);
  const std::int64_t added =
      std::max({flat_columns, sweeps_ ? wide_columns_ : 0, shallow_columns_});
  (blocking_.is_frugal ? stack_bytes_ : scratch_bytes) =
      added_offset_ + std::min(added, columns) * sum_size + kLine;
}

}  // namespace opsel::dnn::cpu
