// Vectors across the channels. Each result is made in registers from its window's taps, so any
// window will do. A backward average is the same work, with a weight for each tap.
#include <algorithm>
#include <array>
#include <memory>

#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// The longest list of taps that a result needs.
std::int64_t longest_list(const Pooling& pooling) {
  const auto [depth, height, width] = runs_of(pooling);
  return depth.most_sources() * height.most_sources() * width.most_sources();
}

// Sums of bf16 are quicker in pairs, if the channels fill them. Their bits are the same.
Kernels quickest_kernels(const Pooling& pooling, Isa isa) {
  const Kernels kernels = kernels_for(pooling, isa);
  const bool pairs =
      pooling.dtype == DType::kBF16 && !pooling.is_max && pooling.channels >= 2 * kernels.lanes;
  return pairs ? kernels_for(isa, Reduction::kPairedSum, pooling.dtype) : kernels;
}

class ChannelsPass final : public Pass {
 public:
  ChannelsPass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(pooling),
        source_(pooling.is_backward ? pooling.pooled : pooling.image),
        target_(pooling.is_backward ? pooling.image : pooling.pooled),
        axes_(runs_of(pooling)),
        kernels_(quickest_kernels(pooling, tuning.isa)),
        walks_(kernels_.walk && !pooling.is_backward && walks(pooling.window.width)),
        is_beyond_cache_(is_beyond_cache(pooling)) {
    const Window& window = pooling.window;
    const std::int64_t pixels =
        tuning.tile_bytes / kWalksPerTile / (pooling.channels * size_of(pooling.dtype));
    walk_length_ = ceil_div(std::max(pixels, kShortestWalk), window.width.stride);
    const std::int64_t window_bytes = pooling.channels * size_of(pooling.dtype) *
                                      std::min(window.width.stride, window.width.kernel);
    if (is_beyond_cache_ && !pooling.is_backward) {
      // Past the group in hand, which is several windows unless they are wide.
      windows_ahead_ =
          ceil_div(kBytesAhead, window_bytes) + (window_bytes < kGroup * kBytesAhead ? kGroup : 0);
    }
    const auto side = pooling.is_backward ? &Axis::input : &Axis::output;
    const std::int64_t results = pooling.is_backward ? window.inputs() : window.outputs();
    const std::int64_t bytes_each =
        ceil_div(window.inputs() + window.outputs(), results) * size_of(pooling.dtype);
    const Tiles::Sizes extent = {pooling.batch, window.depth.*side, window.height.*side,
                                 window.width.*side, pooling.channels};
    const bool is_narrow = pooling.channels < kGroup * kernels_.lanes;
    const auto block_for = [&](const Tuning& sharing) {
      Tiles::Sizes block = Tiles::block_of(
          sharing.budget(pooling.planes() * results, bytes_each), extent,
          {is_narrow && results == 1 ? kGroup : 1, 1, kGroup, kGroup, kGroup * kernels_.lanes});
      // Where each pixel has a window of its own shape, the images share the cost of working it
      // out.
      if (window.width.is_uneven && pooling.channels < kFewVectors * kernels_.lanes) {
        const std::int64_t images = std::max(block[0], Tiles::fit(pooling.batch, kImagesTogether));
        block[2] = ceil_div(block[2] * block[0], images);
        block[0] = images;
      }
      return block;
    };
    tiles_ = {extent, block_for(tuning), block_for(tuning.alone())};
    reserve(longest_list(pooling) * std::int64_t{sizeof(Tap)});
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    Cursor cursor = {{operands_of(pooling_, data)}, reinterpret_cast<Tap*>(scratch)};
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto& [images, layers, rows, columns, channels] = tile;
      cursor.sweep.lanes.count = channels.size();
      for (std::int64_t layer = layers.begin; layer < layers.end; ++layer) {
        axes_[0].for_each({layer, layer + 1}, [&](const Run& z) {
          axes_[1].for_each(rows, [&](const Run& y) {
            axes_[2].for_each(columns,
                              [&](const Run& x) { pool(cursor, images, channels.begin, z, y, x); });
          });
        });
      }
    });
  }

 private:
  // Each vector of channels walks over a few pixels, which stay in the nearest cache for the next.
  static constexpr std::int64_t kWalksPerTile = 128;
  // A walk starts by reading again what windows share, but more wide pixels would evict each other.
  static constexpr std::int64_t kShortestWalk = 4;
  static constexpr std::int64_t kBytesAhead = 1024;
  static constexpr std::int64_t kFewVectors = 8;
  static constexpr std::int64_t kImagesTogether = 16;

  struct Cursor {
    Sweep sweep;
    Tap* room;
    std::array<std::int64_t, 3> listed = {};  // The shape of the window whose taps are in `room`.
  };

  [[gnu::noinline]] void pool(Cursor& cursor, Range images, std::int64_t channel, const Run& z,
                              const Run& y, const Run& x) const {
    Sweep& sweep = cursor.sweep;
    const Window& window = pooling_.window;
    const bool is_walk = walks_ && x.taps.count == window.width.kernel &&
                         z.taps.count * y.taps.count == window.width.kernel;
    if (pooling_.is_backward) {
      sweep.taps = list_shares(pooling_, z, y, &x, cursor.room);
    } else {
      if (const std::array shape = {z.taps.count, y.taps.count, is_walk ? 1 : x.taps.count};
          shape != cursor.listed) {
        cursor.listed = shape;
        sweep.taps = list_taps(pooling_, shape, sweep.weight, cursor.room);
      }
      sweep.divisor =
          sweep.weight.f64 * static_cast<double>(z.taps.divisor * y.taps.divisor * x.taps.divisor);
    }
    sweep.start = {source_.plane(images.begin, channel) +
                       source_.pixel(z.taps.first, y.taps.first, x.taps.first),
                   target_.plane(images.begin, channel) + target_.pixel(z.first, y.first, x.first),
                   window.index_of(z.taps.first, y.taps.first, x.taps.first)};
    const Loop batch = {images.size(), {source_.batch, target_.batch}};
    const Loop down = {y.count,
                       {y.source_step * source_.height, y.step * target_.height,
                        y.source_step * window.width.input}};
    const Loop along = {x.count,
                        {x.source_step * source_.width, x.step * target_.width, x.source_step}};
    if (!is_walk) {
      sweep.ahead = along.step * windows_ahead_;
      return kernels_.fold(sweep, {batch, down, along});
    }

    sweep.outer = down;
    sweep.lines = along;
    sweep.dilation = source_.width;
    sweep.chunk = walk_length_;
    sweep.ahead = along.step * walk_length_;
    if (!is_beyond_cache_) sweep.ahead.to = 0;
    for (std::int64_t i = 0; i < batch.count; ++i, sweep.start = sweep.start + batch.step) {
      kernels_.walk(sweep);
    }
  }

  Pooling pooling_;
  PoolStrides source_;
  PoolStrides target_;
  std::array<Runs, 3> axes_;
  Kernels kernels_;
  bool walks_;
  bool is_beyond_cache_;
  std::int64_t walk_length_;
  std::int64_t windows_ahead_ = 0;  // That folds prefetch.
};

class Channels final : public PassAlgorithm {
 public:
  static constexpr double kTileBytes = 128 << 10;  // Typical, once threads have shared them.

  Channels() : PassAlgorithm("channels", 2, {512, 128, 2048}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    if (!is_contiguous_along(pooling, &PoolStrides::channel)) {
      return "the channels are not contiguous in every operand";
    }
    if (longest_list(pooling) > 1 << 20) return "a window has more than 2^20 elements";
    if (!kernels_for(pooling, isa, longest_list(pooling)).fold) return kNoKernel;
    return kAvailable;
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    const Kernels kernels = kernels_for(pooling, isa);
    const auto [depth, height, width] = runs_of(pooling);
    const Axis& row = pooling.window.width;
    const double pixels = steps(depth.results()) * steps(height.results()) * steps(width.results());
    const double taps = depth.mean_sources() * height.mean_sources() * width.mean_sources();
    const double runs = steps(depth.results()) * height.count() * width.count();
    const double images = std::clamp(kTileBytes * steps(pooling.batch) / bytes_of(pooling), 1.0,
                                     steps(pooling.batch));
    const double calls = runs * steps(pooling.batch) / images;
    const double vectors = steps(pooling.batch) * pixels * steps(pooling.channels, kernels.lanes);
    const bool is_walked = kernels.walk != nullptr && !pooling.is_backward && walks(row) &&
                           depth.most_sources() * height.most_sources() == row.kernel;
    Work each = is_walked ? Work{.taps = steps(row.kernel * row.stride),
                                 .merges = steps(row.kernel - 1),
                                 .results = 1}
                          : Work{.taps = taps, .results = 1, .loops = 1.0 / kGroup};
    if (pooling.channels < kernels.lanes) each.partials = each.taps * partial_load(isa) + 1;
    const double lists = runs == 1 && !pooling.is_backward ? 1 : calls;
    // On average a call repeats some work to fill its last group.
    const double repeated = is_walked ? 0 : std::max(calls * kGroup - vectors, calls);
    return each * (vectors + repeated) +
           Work{.loops = is_walked ? 2 * vectors / steps(width.results()) : 0,
                .calls = calls + (is_walked ? steps(pooling.batch) / kGroup : 0),
                .scalars = lists * taps * (pooling.is_backward ? 4 : 1)};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<ChannelsPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& channels() {
  static const Channels algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
