// Vectors along the row, in one pass, for channels first or for very few channels last. A row's
// results are cut into strips whose windows fit in two vectors, so any stride, dilation or adaptive
// window is a table of lanes, and so is a backward average.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/strip_cuts.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// How many channels lie between one pixel of a row and the next, or 0 if that is not all that does.
std::int64_t interleaved_channels(const Pooling& pooling) {
  if (is_contiguous_along(pooling, &PoolStrides::width)) return 1;
  const auto is_dense = [&](const PoolStrides& tensor, std::int64_t columns) {
    return tensor.width == pooling.channels || columns == 1;
  };
  const Axis& width = pooling.window.width;
  return is_contiguous_along(pooling, &PoolStrides::channel) &&
                 is_dense(pooling.image, width.input) && is_dense(pooling.pooled, width.output)
             ? pooling.channels
             : 0;
}

// With an image in the place of each plane, if its channels are interleaved.
Pooling as_planes(Pooling pooling) {
  if (interleaved_channels(pooling) > 1) pooling.channels = 1;
  return with_merged_planes(pooling);
}

std::int64_t rows_in_window(const std::array<Runs, 3>& axes) {
  return axes[0].most_sources() * axes[1].most_sources();
}

Kernels kernels_of(const Pooling& pooling, Isa isa) {
  const std::array axes = runs_of(pooling);
  // Only AVX-512 shuffles narrow lanes quickly, and a short row gains nothing from them.
  constexpr std::int64_t kWideLanes = 16;
  const std::int64_t channels = interleaved_channels(pooling);
  const bool may_be_narrow = isa >= Isa::kAvx512 ? axes[2].sources() * channels > kWideLanes
                                                 : axes[2].widest() * channels > kWideLanes / 2;
  return kernels_for(pooling, isa, rows_in_window(axes) + axes[2].most_sources(), may_be_narrow);
}

// Whether one strip can repeat along a row. Otherwise each needs tables of its own.
bool has_short_period(const Pooling& pooling, const Kernels& kernels) {
  const Axis& width = pooling.window.width;
  return !width.is_uneven &&
         Runs(width, pooling.is_backward).period() * interleaved_channels(pooling) <= kernels.lanes;
}

class StripsPass final : public Pass {
 public:
  StripsPass(const Pooling& pooling, const Tuning& tuning)
      : channels_(interleaved_channels(pooling)),
        pooling_(as_planes(pooling)),
        source_(pooling.is_backward ? pooling_.pooled : pooling_.image),
        target_(pooling.is_backward ? pooling_.image : pooling_.pooled),
        axes_(runs_of(pooling)),
        kernels_(kernels_of(pooling, tuning.isa)),
        cuts_(pooling, channels_, kernels_, longest_piece(pooling, tuning),
              /*stores_whole=*/tuning.isa < Isa::kAvx512) {
    const auto& [depth, height, width] = axes_;
    prefetches_results_ = is_beyond_cache(pooling);
    const std::int64_t piece = ceil_div(width.results(), cuts_.piece_count());
    const std::int64_t row_bytes = piece * result_bytes();
    lines_together_ = std::max(tuning.tile_bytes / kChunksPerTile / row_bytes, kStepsAhead);
    const bool is_small = prefetches_results_ && height.results() < kFewRows && height.count() > 1;
    const auto block_for = [&](const Tuning& sharing) -> Tiles::Sizes {
      const std::int64_t lines = sharing.budget(result_count() / piece, row_bytes);
      const std::int64_t rows = Tiles::fit(height.results(), lines);
      const std::int64_t planes = Tiles::fit(
          pooling_.channels, (is_small ? std::min(lines, lines_together_) : lines) / rows);
      // Neighbouring layers share their sources.
      return {1, planes, Tiles::fit(depth.results(), lines / (rows * planes)), rows, 1};
    };
    tiles_ = {
        {pooling_.batch, pooling_.channels, depth.results(), height.results(), cuts_.piece_count()},
        block_for(tuning),
        block_for(tuning.alone())};
    if (is_small) planes_ahead_ = tiles_.block()[1];
    reserve(rows_in_window(axes_) * std::int64_t{sizeof(Tap)});
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    StripSweep sweep = {operands_of(pooling_, data)};
    sweep.columns = axes_[2].most_sources();
    sweep.row_length = axes_[2].sources() * channels_;
    sweep.is_backward = pooling_.is_backward;

    sweep.prefetches_results = prefetches_results_;
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      sweep.strips = cuts_.piece(tile[4].begin);
      for (std::int64_t layer = tile[2].begin; layer < tile[2].end; ++layer) {
        const Run z = {layer, 1, 1, axes_[0].taps(layer)};
        axes_[1].for_each(tile[3], [&](const Run& y) {
          list_rows(sweep, z, y, reinterpret_cast<Tap*>(scratch));
          if (!are_copies(y)) return pool(sweep, tile, z, y);
          pool(sweep, tile, z, {y.first, 1, 1, y.taps});
          copy_first_row(sweep, tile, z, y);
        });
      }
    });
  }

 private:
  static constexpr std::int64_t kStepsAhead = 12;
  static constexpr std::int64_t kFewRows = 16;
  static constexpr std::int64_t kChunksPerTile = 8;
  static constexpr std::int64_t kShortestPiece = 512;

  std::int64_t result_count() const {
    return pooling_.planes() * axes_[0].results() * axes_[1].results() * axes_[2].results();
  }
  // What one pixel of results reads and writes.
  std::int64_t result_bytes() const {
    const Window& window = pooling_.window;
    const std::int64_t elements =
        ceil_div(window.inputs() + window.outputs(),
                 pooling_.is_backward ? window.inputs() : window.outputs());
    return channels_ * (elements * size_of(pooling_.dtype) +
                        (pooling_.has_indices() ? size_of(DType::kI64) : 0));
  }

  // Strips that do not repeat need several lines in a tile, to be worth setting up.
  std::int64_t longest_piece(const Pooling& given, const Tuning& tuning) const {
    if (!has_short_period(given, kernels_)) return kShortestPiece;
    return std::max(tuning.budget(result_count(), result_bytes()), kShortestPiece);
  }

  void list_rows(StripSweep& sweep, const Run& z, const Run& y, Tap* room) const {
    if (pooling_.is_backward) {
      sweep.rows = list_shares(pooling_, z, y, nullptr, room);
    } else {
      sweep.rows = list_taps(pooling_, {z.taps.count, y.taps.count, 1}, sweep.weight, room);
      sweep.divisor = sweep.weight.f64 * static_cast<double>(z.taps.divisor * y.taps.divisor);
    }
  }

  // Going backward, the rows within a window are all alike.
  bool are_copies(const Run& y) const {
    return pooling_.is_backward && y.source_step == 0 && y.count > 1 && cuts_.piece_count() == 1 &&
           axes_[2].results() * channels_ > kernels_.lanes;
  }

  void copy_first_row(const StripSweep& sweep, const Tiles::Tile& tile, const Run& z,
                      const Run& y) const {
    const std::int64_t size = size_of(pooling_.dtype);
    for (std::int64_t plane = tile[1].begin; plane < tile[1].end; ++plane) {
      std::byte* const first =
          static_cast<std::byte*>(sweep.to) +
          (target_.plane(tile[0].begin, plane) + target_.pixel(z.first, y.first, 0)) * size;
      for (std::int64_t row = 1; row < y.count; ++row) {
        std::memcpy(first + row * y.step * target_.height * size, first,
                    axes_[2].results() * channels_ * size);
      }
    }
  }

  void pool(StripSweep& sweep, const Tiles::Tile& tile, const Run& z, const Run& y) const {
    const Window& window = pooling_.window;
    const Offsets start = {
        source_.plane(tile[0].begin, tile[1].begin) + source_.pixel(z.taps.first, y.taps.first, 0),
        target_.plane(tile[0].begin, tile[1].begin) + target_.pixel(z.first, y.first, 0),
        window.index_of(z.taps.first, y.taps.first, 0)};
    std::int64_t outer = tile[1].size();
    std::int64_t lines = y.count;
    const Offsets across = {source_.channel, target_.channel};
    const Offsets down = {y.source_step * source_.height, y.step * target_.height,
                          y.source_step * window.width.input};
    if (!pooling_.has_indices() && down.from * lines == across.from &&
        down.to * lines == across.to) {
      lines *= std::exchange(outer, 1);
    }
    const bool swaps = lines < std::min<std::int64_t>(kGroup, outer);
    if (swaps) std::swap(outer, lines);
    (swaps ? sweep.lines : sweep.outer).step = across;
    (swaps ? sweep.outer : sweep.lines).step = down;

    // Lines that skip through small planes leave no stream to follow: it fetches the next planes.
    sweep.ahead = planes_ahead_ > 0 ? across * planes_ahead_ : sweep.lines.step * kStepsAhead;
    // All the strips of a few lines are done together. A last few join those before them.
    const auto take = [](std::int64_t left, std::int64_t most) {
      return left < most + most / 2 ? left : most;
    };
    const std::int64_t together = sweep.strips.size() == 1 ? INT32_MAX : lines_together_;
    const std::int64_t outer_together = lines < together ? together / lines : 1;
    for (std::int64_t i = 0; i < outer; i += sweep.outer.count) {
      sweep.outer.count = take(outer - i, outer_together);
      for (std::int64_t j = 0; j < lines; j += sweep.lines.count) {
        sweep.lines.count = take(lines - j, together);
        sweep.start = start + sweep.outer.step * i + sweep.lines.step * j;
        kernels_.lookup(sweep);
      }
    }
  }

  std::int64_t channels_;
  Pooling pooling_;
  PoolStrides source_;
  PoolStrides target_;
  std::array<Runs, 3> axes_;
  Kernels kernels_;
  StripCuts cuts_;
  std::int64_t lines_together_;
  std::int64_t planes_ahead_ = 0;
  bool prefetches_results_;
};

class Strips final : public PassAlgorithm {
 public:
  Strips() : PassAlgorithm("strips", 2, {192, 96, 384}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const std::int64_t channels = interleaved_channels(pooling);
    if (channels == 0) return "the rows are not contiguous in every operand";
    const std::array axes = runs_of(pooling);
    if (rows_in_window(axes) > 1024) return "a window has more than 1024 rows";
    const Kernels kernels = kernels_of(pooling, isa);
    if (kernels.lookup == nullptr) return kNoKernel;
    if (2 * channels > kernels.lanes) return "a vector holds fewer than two pixels";
    const Runs& width = axes[2];
    if (width.widest() * channels > 2 * kernels.lanes) return "a window is wider than two vectors";
    const std::int64_t repeated = has_short_period(pooling, kernels) ? width.periodic().size() : 0;
    if ((width.results() - repeated) * channels > 1 << 17) {
      return "a row has more than 2^17 results that follow no short pattern";
    }
    return kAvailable;
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    constexpr double kTileBytes = 96 << 10;
    const Kernels kernels = kernels_of(pooling, isa);
    const auto [depth, height, width] = runs_of(pooling);
    const std::int64_t channels = interleaved_channels(pooling);
    const double rows = depth.mean_sources() * height.mean_sources();
    const double columns = steps(width.most_sources());
    const double per_shuffle = isa < Isa::kAvx512 && kernels.lane_bytes != 4 ? 3 : 1;
    const double per_partial = isa < Isa::kAvx512 ? 0.4 : 1;  // Other kernels call a function.
    const auto [strips, vectors] = StripCuts::estimate(width, channels, kernels.lanes);
    const bool is_short = width.sources() * channels < kernels.lanes;
    const Work line = {
        .taps = rows * vectors,
        .merges = (columns - 1) * strips,
        .shuffles = per_shuffle * columns * vectors,
        .carriers = std::max(columns - kGroup, 0.0) * strips,  // Tables that no register holds.
        .results = strips,
        .partials = per_partial + (is_short ? rows * partial_load(isa) : 0)};
    const double layers = steps(pooling.planes() / channels) * steps(depth.results());
    const double tiles = std::max(steps(depth.results()), bytes_of(pooling) / kTileBytes);
    const double distinct = has_short_period(pooling, kernels) ? std::min(strips, 8.0) : strips;
    const double lines = layers * steps(height.results());
    const double calls =
        std::max(tiles, std::min(tiles, layers) * height.count()) * std::min(distinct, 8.0);
    const double loops = distinct * (layers * height.count() / kGroup + lines / kGroup);
    return line * lines + Work{.loops = loops, .calls = calls};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<StripsPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& strips() {
  static const Strips algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
