// One window at a time, with vectors along its rows, in either layout. It suits windows that are
// long and overlap little, and few channels fill a vector as well as many.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

bool is_one_window(const Axis& axis) {
  return axis.output == 1 && axis.dilation == 1 && axis.pad_begin == 0 && axis.kernel == axis.input;
}

// While a window takes whole rows that follow each other, they are one long row.
Pooling with_longest_rows(Pooling pooling) {
  Axis& width = pooling.window.width;
  for (const auto& [axis, stride] : {std::pair(&pooling.window.height, pooling.image.height),
                                     std::pair(&pooling.window.depth, pooling.image.depth)}) {
    if (!is_one_window(width) || !is_one_window(*axis)) break;
    if (axis->input > 1 && stride != width.input * pooling.image.width) break;
    width.kernel = width.input *= std::exchange(*axis, {}).input;
  }
  return pooling;
}

// The problem as images of pixels whose channels are neighbours. A plane is an image of one
// channel.
struct Images {
  Images(const Pooling& given, Isa isa)
      : pooling(with_longest_rows(given)),
        kernels(kernels_for(given, isa)),
        are_planes(given.channels == 1 || !is_contiguous_along(given, &PoolStrides::channel)) {
    if (are_planes) pooling = with_merged_planes(pooling);
    channels = are_planes ? 1 : pooling.channels;
    is_dense = pooling.image.width == channels && pooling.window.width.dilation == 1;
    pixels = is_dense ? std::max<std::int64_t>(kernels.lanes / channels, 1) : 1;
  }

  // The whole vectors in a row of a window. A vector may reach past its last pixel, but not the
  // row.
  std::int64_t steps_in(std::int64_t columns) const {
    if (channels >= kernels.lanes) return columns;
    const std::int64_t room = columns * channels - kernels.lanes;
    return room < 0 ? 0 : room / (pixels * channels) + 1;
  }

  Pooling pooling;
  Kernels kernels;
  bool are_planes;
  std::int64_t channels;
  bool is_dense;
  std::int64_t pixels;  // In a vector.
};

class LongWindowsPass final : public Pass {
 public:
  LongWindowsPass(const Pooling& given, const Tuning& tuning)
      : images_(given, tuning.isa), axes_(runs_of(images_.pooling)) {
    const Pooling& pooling = images_.pooling;
    const auto& [depth, height, width] = pooling.window;
    const Kernels& kernels = images_.kernels;
    // Several vectors of channels take turns over a piece, so it is shorter.
    piece_ = images_.channels > kernels.lanes ? kShortPiece : kLongPiece;
    if (pooling.dtype == DType::kI16) piece_ = std::min(piece_, kExactTerms / images_.pixels - 1);
    rounds_in_f64_ = needs_wider_sums(pooling, kernels.lane_bytes);

    vectors_ = std::max<std::int64_t>(images_.channels / kernels.lanes, 1);
    const std::int64_t images = images_.are_planes ? pooling.channels : pooling.batch;
    const std::int64_t batches = images_.are_planes ? pooling.batch : 1;
    const std::int64_t windows = batches * images * pooling.window.outputs();
    const std::int64_t window_bytes =
        most_taps(pooling.window) * images_.channels * size_of(pooling.dtype);
    Tiles::Sizes extent = {1, images, depth.output, height.output, width.output};
    const auto block_for = [&](const Tuning& sharing) {
      return Tiles::block_of(sharing.budget(windows, window_bytes), extent, {1, 1, 1, 1, 1});
    };
    Tiles::Sizes block = block_for(tuning);
    const Tiles::Sizes largest = block_for(tuning.alone());
    // A few windows that do not divide among the threads are shared by their channels.
    const std::int64_t shares =
        windows < std::int64_t{kGroup} * tuning.threads
            ? tuning.threads / std::gcd<std::int64_t>(tuning.threads, windows)
            : 1;
    extent[0] = images_.are_planes ? batches : vectors_;
    block[0] = images_.are_planes ? 1 : ceil_div(vectors_, shares);
    tiles_ = {extent, block, largest};
    reserve(most_taps(depth) * most_taps(height) * std::int64_t{sizeof(Tap)});
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    const Pooling& pooling = images_.pooling;
    const Window& window = pooling.window;
    const PoolStrides& image = pooling.image;
    const PoolStrides& pooled = pooling.pooled;
    WindowSweep sweep = {operands_of(pooling, data)};
    sweep.pixels = images_.pixels;
    sweep.steps.step =
        Offsets{.from = image.width, .position = 1} * (images_.pixels * window.width.dilation);
    sweep.piece_steps = piece_;
    sweep.ahead = kStepsAhead * sweep.steps.step.from;
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const Offsets corner = begin_tile(sweep, tile[0], tile[1]);
      for (std::int64_t z = tile[2].begin; z < tile[2].end; ++z) {
        const Taps layers = window.depth.taps(z);
        for (std::int64_t y = tile[3].begin; y < tile[3].end; ++y) {
          const Taps rows = window.height.taps(y);
          sweep.rows = list_taps(pooling, {layers.count, rows.count, 1}, sweep.weight,
                                 reinterpret_cast<Tap*>(scratch));
          axes_[2].for_each(tile[4], [&](const Run& x) {
            sweep.start = corner + Offsets{image.pixel(layers.first, rows.first, x.taps.first),
                                           pooled.pixel(z, y, x.first),
                                           window.index_of(layers.first, rows.first, x.taps.first)};
            sweep.inner = {x.count, {x.source_step * image.width, pooled.width, x.source_step}};
            sweep.divisor = sweep.weight.f64 *
                            static_cast<double>(layers.divisor * rows.divisor * x.taps.divisor);
            pool(sweep, x.taps.count);
          });
        }
      }
    });
  }

 private:
  static constexpr std::int64_t kShortPiece = 64;
  static constexpr std::int64_t kLongPiece = 128;
  static constexpr std::int64_t kExactTerms = 512;  // Of i16, in an f32 sum.
  static constexpr std::int64_t kStepsAhead = 32;

  // Sets the channels and the loop over images, and returns where those start.
  Offsets begin_tile(WindowSweep& sweep, Range outermost, Range images) const {
    const PoolStrides& image = images_.pooling.image;
    const PoolStrides& pooled = images_.pooling.pooled;
    if (images_.are_planes) {
      sweep.outer = {images.size(), {image.channel, pooled.channel}};
      return {image.plane(outermost.begin, images.begin),
              pooled.plane(outermost.begin, images.begin)};
    }
    const std::int64_t first = outermost.begin * images_.kernels.lanes;
    sweep.channels = outermost.end == vectors_ ? images_.channels - first
                                               : outermost.size() * images_.kernels.lanes;
    sweep.outer = {images.size(), {image.batch, pooled.batch}};
    return {image.plane(images.begin, first), pooled.plane(images.begin, first)};
  }

  void pool(WindowSweep& sweep, std::int64_t columns) const {
    sweep.steps.count = images_.steps_in(columns);
    sweep.rest = (columns - sweep.steps.count * images_.pixels) * images_.channels;
    sweep.piece_rows = std::max<std::int64_t>(piece_ / (sweep.steps.count + 1), 1);
    sweep.keeps_totals =
        rounds_in_f64_ || sweep.steps.count > piece_ || std::ssize(sweep.rows) > sweep.piece_rows;
    images_.kernels.long_windows(sweep);
  }

  Images images_;
  std::array<Runs, 3> axes_;
  std::int64_t vectors_;  // Whole ones of channels. The last tile takes what is left too.
  std::int64_t piece_;    // Its most steps.
  bool rounds_in_f64_;
};

class LongWindows final : public PassAlgorithm {
 public:
  LongWindows() : PassAlgorithm("long_windows", 1, {256}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    constexpr std::int64_t kFewestTaps = 8;
    if (most_taps(pooling.window) < kFewestTaps) return "a window has fewer than 8 elements";
    if (!indices_lie_as_values(pooling)) return "the indices do not lie as the values do";
    const Images images(pooling, isa);
    const Window& window = images.pooling.window;
    if (images.kernels.long_windows == nullptr) return kNoKernel;
    if (!images.is_dense && images.channels < images.kernels.lanes) {
      return "neither a window's rows nor its channels fill a vector";
    }
    if (most_taps(window.depth) * most_taps(window.height) > 1 << 16)
      return "a window has more than 2^16 rows";
    return kAvailable;
  }

  Work work(const Pooling& given, Isa isa) const override {
    constexpr double kTileBytes = 128 << 10;
    constexpr double kTapsInPiece = 64;
    const Images images(given, isa);
    const auto [depth, height, width] = runs_of(images.pooling);
    const double rows = depth.mean_sources() * height.mean_sources();
    const std::int64_t columns = std::lround(width.mean_sources());
    const std::int64_t whole = images.steps_in(columns);
    const double rests = whole * images.pixels < columns ? rows : 0;
    const double folds = std::ceil(std::log2(steps(images.pixels)));
    const double taps = rows * steps(whole) + rests;
    const double pieces = std::ceil(taps / kTapsInPiece);
    const Work window = {
        .taps = taps,
        .merges = pieces * (kGroup + 2 * folds),
        .shuffles = pieces * folds,
        // Rows that start anywhere cost half a load more for each vector.
        .carriers = given.window.width.output > 1 && images.is_dense ? taps / 2 : 0,
        .results = 1,
        .partials = rests * partial_load(isa) + 1,
        .loops = rows + pieces};
    const double vectors =
        steps(given.planes() / images.channels) * steps(images.channels, images.kernels.lanes);
    const double runs = steps(depth.results()) * steps(height.results()) * width.count();
    const double tiles =
        std::clamp(bytes_of(given) / kTileBytes, 1.0, steps(given.planes() / images.channels));
    return window * (vectors * steps(given.window.outputs())) +
           Work{.calls = runs * tiles, .scalars = runs * tiles * rows};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<LongWindowsPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& long_windows() {
  static const LongWindows algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
