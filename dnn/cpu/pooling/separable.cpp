// Two stages with vectors across the channels, for windows that overlap much.
#include <algorithm>
#include <memory>

#include "dnn/cpu/pooling/staged.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// A tile is at least this wide, so that little of the first stage is done twice, and at most this.
constexpr std::int64_t kMostColumns = 256;

std::int64_t fewest_columns(const Axis& width) {
  const std::int64_t shared = std::max<std::int64_t>(width.span() - width.stride, 0);
  return std::clamp<std::int64_t>(ceil_div(6 * shared, width.stride), 1, kMostColumns);
}

class SeparablePass final : public StagedPass {
 public:
  SeparablePass(const Pooling& pooling, const Tuning& tuning)
      : StagedPass(pooling, tuning.isa), slides_along_(slides(pooling.window.width)) {
    const auto& [depth, height, width] = pooling.window;
    const std::int64_t carriers = tuning.budget(
        pooling.planes() * depth.output * height.output * width.input, bytes_per_carrier());
    const std::int64_t per_row =
        carriers / (slides(height) ? std::min<std::int64_t>(kGroup, height.output) : 1);
    // Whole pixels are read as one stream, so the columns are cut before the channels are.
    const std::int64_t wanted = std::clamp(per_row / (pooling.channels * width.stride),
                                           fewest_columns(width), kMostColumns);
    const std::int64_t columns = Tiles::fit(width.output, wanted, slides_along_ ? kGroup : 1);
    const std::int64_t line = most_covered_by(width, columns);
    const std::int64_t channels =
        Tiles::fit(pooling.channels, 2 * per_row / line, kGroup * kernels_.lanes);
    const std::int64_t rows =
        Tiles::fit(height.output, most_rows(carriers / (line * channels), columns),
                   slides(height) ? kGroup : 1);
    tiles_ = {{pooling.batch, depth.output, height.output, width.output, pooling.channels},
              {1, 1, rows, columns, channels}};
    reserve_stages(rows, columns, rows * line * channels, 0);
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    Stages stages = start(data, scratch);
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto& [image, layer, rows, columns, channels] = tile;
      const Range real = covered_by(pooling_.window.width, columns);
      const std::int64_t pitch = real.size() * channels.size();
      // Without gaps between pixels or positions to track, a row is one long run of lanes.
      const bool is_flat = pooling_.image.width == channels.size() && !pooling_.has_indices();
      stages.first.lanes.count = is_flat ? pitch : channels.size();
      pool_columns(stages, pooling_.image.plane(image.begin, channels.begin), layer.begin, rows,
                   columns, {is_flat ? 1 : real.size(), {pooling_.image.width, channels.size(), 1}},
                   pitch);
      stages.second.lanes.count = channels.size();
      if (slides_along_) return slide_along(stages.second, tile, real);
      fold_along(stages, tile, real);
    });
  }

 private:
  std::int64_t result_at(const Tiles::Tile& tile, std::int64_t row, std::int64_t column) const {
    return pooling_.pooled.plane(tile[0].begin, tile[4].begin) +
           pooling_.pooled.pixel(tile[1].begin, row, column);
  }

  // `real` is the input columns that the buffer holds.
  void slide_along(Sweep& sweep, const Tiles::Tile& tile, Range real) const {
    const auto& [image, layer, rows, columns, channels] = tile;
    const std::int64_t pixel = channels.size();
    sweep.real_begin = real.begin - (columns.begin - pooling_.window.width.pad_begin);
    sweep.real_end = sweep.real_begin + real.size();
    sweep.start = {-sweep.real_begin * pixel, result_at(tile, rows.begin, columns.begin)};
    sweep.grouped = {columns.size(), {pixel, pooling_.pooled.width}};
    sweep.lines = {rows.size(),
                   {.from = real.size() * pixel, .to = pooling_.pooled.height, .row = 1}};
    kernels_.slide_out(sweep);
  }

  void fold_along(Stages& stages, const Tiles::Tile& tile, Range real) const {
    const std::int64_t pixel = tile[4].size();
    const std::int64_t pitch = real.size() * pixel;
    const Range rows = tile[2];
    Sweep& sweep = stages.second;
    width_.for_each(tile[3], [&](const Run& x) {
      Tap* const taps = room_for_taps(stages);
      for (std::int64_t i = 0; i < x.taps.count; ++i) {
        taps[i].offset = i * pooling_.window.width.dilation * pixel;
      }
      sweep.taps = {taps, taps + x.taps.count};
      height_.for_each(rows, [&](const Run& y) {
        const std::int64_t row = y.first - rows.begin;
        sweep.start = {row * pitch + (x.taps.first - real.begin) * pixel,
                       result_at(tile, y.first, x.first)};
        if (!pooling_.is_max) {
          sweep.divisor = sweep.row_divisors[row] * static_cast<double>(x.taps.divisor);
        }
        kernels_.fold_out(sweep, {{{},
                                   {y.count, {pitch, pooling_.pooled.height}},
                                   {x.count, {x.source_step * pixel, pooling_.pooled.width}}}});
      });
    });
  }

  bool slides_along_;
};

class Separable final : public PassAlgorithm {
 public:
  Separable() : PassAlgorithm("separable", 2, {48, 96}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    if (!is_contiguous_along(pooling, &PoolStrides::channel)) {
      return "the channels are not contiguous in every operand";
    }
    return StagedPass::accepts(pooling, isa, kMostColumns);
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    constexpr double kTileBytes = 48 << 10;
    const Kernels kernels = StagedPass::kernels_of(pooling, isa);
    const Window& window = pooling.window;
    const auto [depth, height, width] = runs_of(pooling);
    const double rows = steps(pooling.batch) * steps(depth.results()) * steps(height.results());
    const bool is_flat = pooling.image.width == pooling.channels && !pooling.has_indices();
    const std::int64_t columns = covered_by(window.width, {0, width.results()}).size();
    const double across = steps(pooling.channels, kernels.lanes);
    const double carriers = rows * (is_flat ? steps(columns * pooling.channels, kernels.lanes)
                                            : steps(columns) * across);
    const bool is_partial = pooling.channels < kernels.lanes;
    const bool is_slid = slides(window.width);
    const double loads =
        is_slid ? (width.mean_sources() + kGroup - 1) / kGroup : width.mean_sources();
    const Work along = {.merges = loads,
                        .carriers = loads,
                        .results = 1,
                        .partials = is_partial ? 1.0 : 0,
                        .loops = 1.0 / kGroup};
    const double layers = steps(pooling.batch) * steps(depth.results());
    const double tiles =
        std::max(layers, carriers * steps(kernels.lanes * kernels.carrier_bytes) / kTileBytes);
    const double row_runs = std::max(height.count() * layers, tiles);
    const double calls_down = slides_down(window) ? tiles : row_runs;
    const double calls_along = is_slid ? tiles : row_runs * width.count();
    const double results =
        rows * across *
        (is_slid ? kGroup * steps(width.results(), kGroup) : steps(width.results()));
    const Work down = StagedPass::work_down(pooling, isa, is_partial && !is_flat);
    // A call repeats some work to fill its last group.
    return down * (carriers + calls_down * kGroup / 2) +
           along * std::max(results, calls_along * kGroup) +
           Work{.calls = calls_down + calls_along + tiles,
                .scalars = (calls_down * down.taps + calls_along * loads) / 2};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<SeparablePass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& separable() {
  static const Separable algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
