// Vectors along the row, for channels first, in one pass. A row's results are cut into strips whose
// windows fit in two vectors, so any stride, dilation or adaptive window is a table of lanes.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

std::int64_t rows_in_window(const Window& window) {
  return most_taps(window.depth) * most_taps(window.height);
}

Kernels kernels_of(const Pooling& pooling, Isa isa) {
  return kernels_for(pooling, isa,
                     rows_in_window(pooling.window) + most_taps(pooling.window.width));
}

class StripsPass final : public Pass {
 public:
  StripsPass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(with_merged_planes(pooling)),
        height_(pooling.window.height),
        kernel_(kernels_of(pooling, tuning.isa).lookup) {
    cut_into_strips();
    const auto& [depth, height, width] = pooling.window;
    const std::int64_t row_bytes =
        (width.input * height.stride + width.output) * size_of(pooling.dtype) +
        (pooling.has_indices() ? width.output * size_of(DType::kI64) : 0);
    lines_together_ = ceil_div(tuning.tile_bytes / 8, row_bytes);
    const std::int64_t lines =
        tuning.budget(pooling.planes() * depth.output * height.output, row_bytes);
    const std::int64_t rows = Tiles::fit(height.output, lines);
    tiles_ = {{pooling_.batch, pooling_.channels, depth.output, height.output, 1},
              {1, Tiles::fit(pooling_.channels, lines / rows), 1, rows, 1}};
    reserve(rows_in_window(pooling.window) * std::int64_t{sizeof(Tap)});
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    const Window& window = pooling_.window;
    const PoolStrides& image = pooling_.image;
    const PoolStrides& pooled = pooling_.pooled;
    Sweep sweep = sweep_of(pooling_, data);
    sweep.lanes = {window.width.input, {.position = 1}};
    sweep.kernel = most_taps(window.width);
    sweep.chunk = strips_.size() == 1 ? INT32_MAX : lines_together_;
    sweep.strips = strips_;
    sweep.column_divisors = divisors_.data();
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const std::int64_t n = tile[0].begin;
      const Range planes = tile[1];
      const std::int64_t z = tile[2].begin;
      const Taps layers = window.depth.taps(z);
      height_.forward(tile[3], [&](const Run& y) {
        sweep.taps = list_taps(pooling_, {layers.count, y.taps.count, 1}, sweep.weight,
                               reinterpret_cast<Tap*>(scratch));
        sweep.divisor = sweep.weight.f64 * static_cast<double>(layers.divisor * y.taps.divisor);
        sweep.start = {image.plane(n, planes.begin) + image.pixel(layers.first, y.taps.first, 0),
                       pooled.plane(n, planes.begin) + pooled.pixel(z, y.first, 0),
                       window.index_of(layers.first, y.taps.first, 0)};
        sweep.outer = {planes.size(), {image.channel, pooled.channel}};
        sweep.lines = {
            y.count,
            {y.source_step * image.height, pooled.height, y.source_step * window.width.input}};
        if (!pooling_.has_indices() && sweep.lines.step.from * y.count == image.channel &&
            pooled.height * y.count == pooled.channel) {
          sweep.lines.count *= std::exchange(sweep.outer.count, 1);
        } else if (y.count < std::min<std::int64_t>(kGroup, planes.size())) {
          std::swap(sweep.outer, sweep.lines);
        }
        kernel_.run(sweep);
      });
    });
  }

 private:
  // The results from `first` on whose windows fit in `length` elements.
  std::int64_t results_within(std::int64_t first, std::int64_t length) const {
    const Axis& width = pooling_.window.width;
    const std::int64_t most = std::min(kernel_.lanes, width.output - first);
    std::int64_t count = 0;
    while (count < most && covered_by(width, {first, first + count + 1}).size() <= length) ++count;
    return count;
  }

  void cut_into_strips() {
    const Axis& width = pooling_.window.width;
    const std::int64_t lanes = kernel_.lanes;
    divisors_.resize(width.output + lanes, 1);  // The kernel reads whole vectors.
    for (std::int64_t first = 0; first < width.output; first += strips_.back().results) {
      // A second vector costs about half as much again.
      const std::int64_t in_one = results_within(first, lanes);
      const std::int64_t in_two = results_within(first, 2 * lanes);
      const bool finishes = first + in_two == width.output && in_two > in_one;
      Strip strip = {.to = first, .results = finishes || 2 * in_two > 3 * in_one ? in_two : in_one};
      // Vectors move back from the end of the row, so as not to read past it.
      const std::int64_t last = std::max<std::int64_t>(width.input - lanes, 0);
      strip.from = std::min(covered_by(width, {first, first + 1}).begin, last);
      if (strip.results > in_one) strip.gap = std::min(lanes, last - strip.from);
      strips_.push_back(strip);
    }
    const std::int64_t table_size = most_taps(width) * lanes;
    lane_tables_.resize(strips_.size() * table_size);
    for (std::int64_t i = 0; Strip& strip : strips_)
      list_lanes(strip, &lane_tables_[i++ * table_size]);
  }

  void list_lanes(Strip& strip, std::int16_t* table) {
    const Axis& width = pooling_.window.width;
    const std::int64_t lanes = kernel_.lanes;
    const std::int64_t longest = most_taps(width);
    strip.lanes = table;
    for (std::int64_t i = 0; i < strip.results; ++i) {
      const Taps taps = width.taps(strip.to + i);
      divisors_[strip.to + i] = static_cast<float>(taps.divisor);
      for (std::int64_t tap = 0; tap < longest; ++tap) {
        const std::int64_t column =
            taps.first + std::min(tap, taps.count - 1) * width.dilation - strip.from;
        table[tap * lanes + i] =
            static_cast<std::int16_t>(column < lanes ? column : column + lanes - strip.gap);
      }
    }
  }

  Pooling pooling_;
  Runs height_;
  SweepKernel kernel_;
  std::int64_t lines_together_;
  std::vector<Strip> strips_;
  std::vector<std::int16_t> lane_tables_;
  std::vector<float> divisors_;
};

class Strips final : public PassAlgorithm {
 public:
  Strips() : PassAlgorithm("strips", 1, {96, 48, 192}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Window& window = pooling.window;
    if (!is_contiguous_along(pooling, &PoolStrides::width)) {
      return "the rows are not contiguous in every operand";
    }
    if (window.width.output > 1024) return "a row has more than 1024 results";
    if (rows_in_window(window) > 1024) return "a window has more than 1024 rows";
    const Kernels kernels = kernels_of(pooling, isa);
    if (!kernels.lookup) return "it has no kernel for this type";
    const std::int64_t reach = 2 * kernels.lookup.lanes;
    if (most_covered_by(window.width, 1) > reach) return "a window is wider than two vectors";
    if (positions_in_tile(window, 1, 1) + reach > kernels.positions) {
      return "a window's indices are too far apart to be packed with this type";
    }
    return kAvailable;
  }

  bool prefers(const Pooling& pooling, Isa isa) const override {
    return &cheapest_for_channels_first(pooling, isa) == this;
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
