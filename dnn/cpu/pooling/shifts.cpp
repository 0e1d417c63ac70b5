// Vectors along the row, for the commonest windows on dense planes. It looks up no lanes, which is
// slow without AVX-512. Its kernel strays past the ends of rows, so the rows at the ends of an
// operand go through the scratch memory.
#include <algorithm>
#include <cstring>
#include <memory>

#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

class ShiftsPass final : public Pass {
 public:
  ShiftsPass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(with_merged_planes(pooling)),
        height_(pooling.window.height),
        width_(pooling.window.width),
        kernels_(kernels_for(pooling, tuning.isa)),
        size_(size_of(pooling.dtype)) {
    const std::int64_t row_bytes =
        height_.stride * width_.input * size_ +
        width_.output * (size_ + (pooling.has_indices() ? size_of(DType::kI64) : 0));
    const auto block_for = [&](const Tuning& sharing) -> Tiles::Sizes {
      const std::int64_t lines =
          std::max(sharing.budget(pooling.planes() * height_.output, row_bytes), kFewestRows);
      const std::int64_t rows = Tiles::fit(height_.output, lines + lines / 2);
      return {1, Tiles::fit(pooling_.channels, lines / rows), 1, rows, 1};
    };
    tiles_ = {{pooling_.batch, pooling_.channels, 1, height_.output, 1},
              block_for(tuning),
              block_for(tuning.alone())};

    staged_rows_ = ceil_div(kStagedElements, width_.input);
    const std::int64_t results = staged_rows_ * width_.output + kernels_.lanes;
    inputs_ = reserve((staged_rows_ * height_.kernel * width_.input + 2 * kShiftMargin) * size_);
    values_ = reserve(results * size_);
    if (pooling.has_indices()) indices_ = reserve(results * size_of(DType::kI64));
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    ShiftSweep sweep = {operands_of(pooling_, data), height_, width_};
    const std::int64_t strips = ceil_div(width_.output, kernels_.lanes);
    sweep.share = {ceil_div(height_.stride * width_.input, strips),
                   ceil_div(width_.output, strips)};
    if (numbers.size() == 0) return;
    // What a tile writes past its end, the next one writes again, if it is this thread's.
    std::int64_t last = 0;
    tiles_.for_each({numbers.end - 1, numbers.end}, [&](const Tiles::Tile& tile) {
      last = tile[0].begin * image_results() + results_of(tile[1], tile[3]).end;
    });
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const std::int64_t image = tile[0].begin;
      pool(sweep,
           {{pooling_.image.plane(image, 0), pooling_.pooled.plane(image, 0)},
            std::min(last - image * image_results(), image_results()),
            scratch},
           tile[1], tile[3]);
    });
  }

 private:
  // Each tile pools its first rows' neighbours again.
  static constexpr std::int64_t kFewestRows = 8;
  static constexpr std::int64_t kStagedElements = 512;

  struct Image {
    Offsets start;
    std::int64_t writable;  // Results.
    std::byte* scratch;
  };

  std::int64_t image_results() const { return pooling_.channels * pooling_.window.outputs(); }

  // These two count from the start of an image.
  Range results_of(Range planes, Range rows) const {
    return {(planes.begin * height_.output + rows.begin) * width_.output,
            ((planes.end - 1) * height_.output + rows.end) * width_.output};
  }
  Range sources_of(Range planes, Range rows) const {
    const Range covered = covered_by(height_, rows);
    return {(planes.begin * height_.input + covered.begin) * width_.input,
            ((planes.end - 1) * height_.input + covered.end) * width_.input};
  }

  void pool(ShiftSweep& sweep, const Image& image, Range planes, Range rows) const {
    const Range sources = sources_of(planes, rows);
    const Range results = results_of(planes, rows);
    const std::int64_t inputs = pooling_.window.inputs();
    const bool strays = sources.begin < width_.pad_begin ||
                        sources.end + kShiftMargin > pooling_.channels * inputs ||
                        results.end + kernels_.lanes - width_.output > image.writable;
    if (strays && (planes.size() > 1 || rows.size() > staged_rows_)) {
      const Range& cut = planes.size() > 1 ? planes : rows;
      const std::int64_t middle = cut.begin + cut.size() / 2;
      for (const Range half : {Range{cut.begin, middle}, Range{middle, cut.end}}) {
        planes.size() > 1 ? pool(sweep, image, half, rows) : pool(sweep, image, planes, half);
      }
      return;
    }
    const Offsets plane = {planes.begin * inputs, planes.begin * pooling_.window.outputs()};
    sweep.start = image.start + plane;
    sweep.planes = planes.size();
    sweep.first_row = rows.begin;
    sweep.rows = rows.size();
    sweep.ahead = image.start + Offsets{sources.end, results.end};
    if (!strays) return kernels_.shifts(sweep);

    ShiftSweep staged = sweep;
    std::byte* const copy = image.scratch + inputs_;
    // What the workspace held might look like a NaN.
    std::memset(copy, 0, (sources.size() + 2 * kShiftMargin) * size_);
    std::memcpy(
        copy + kShiftMargin * size_,
        static_cast<const std::byte*>(sweep.from) + (image.start.from + sources.begin) * size_,
        sources.size() * size_);
    staged.from = copy;
    staged.to = image.scratch + values_;
    staged.indices = reinterpret_cast<std::int64_t*>(image.scratch + indices_);
    staged.start = plane + Offsets{kShiftMargin - sources.begin, -results.begin};
    staged.ahead = staged.share = {};
    kernels_.shifts(staged);
    const std::int64_t to = image.start.to + results.begin;
    std::memcpy(static_cast<std::byte*>(sweep.to) + to * size_, staged.to, results.size() * size_);
    if (pooling_.has_indices()) std::copy_n(staged.indices, results.size(), sweep.indices + to);
  }

  Pooling pooling_;
  Axis height_;
  Axis width_;
  Kernels kernels_;
  std::int64_t size_;
  std::int64_t staged_rows_;
  // Offsets in the scratch memory.
  std::int64_t inputs_;
  std::int64_t values_;
  std::int64_t indices_ = 0;
};

class Shifts final : public PassAlgorithm {
 public:
  Shifts() : PassAlgorithm("shifts", 1, {32, 12}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    if (isa >= Isa::kAvx512) return "it is for processors without AVX-512";
    const Window& window = pooling.window;
    const auto& [depth, height, width] = window;
    if (depth.input > 1 || depth.kernel > 1 || !walks(height) || !walks(width) ||
        height.kernel != width.kernel || height.stride != width.stride) {
      return "the window is neither 2x2 with stride 2 nor 3x3 with stride 1 or 2";
    }
    const auto is_barely_padded = [](const Axis& axis) {
      return axis.pad_begin <= axis.kernel - 2 &&
             (axis.output - 1) * axis.stride - axis.pad_begin + axis.kernel - 1 <= axis.input;
    };
    if (!is_barely_padded(height) || !is_barely_padded(width)) return "there is too much padding";
    const auto is_dense = [&](const PoolStrides& tensor, std::int64_t Axis::* side) {
      return has_flat_planes(window, tensor, side) &&
             (pooling.channels == 1 || tensor.channel == height.*side * width.*side);
    };
    if (!is_contiguous_along(pooling, &PoolStrides::width) ||
        !is_dense(pooling.image, &Axis::input) || !is_dense(pooling.pooled, &Axis::output)) {
      return "the images are not dense, with channels first";
    }
    if (width.input > 4096) return "a row has more than 4096 elements";
    return kernels_for(pooling, isa).shifts == nullptr ? kNoKernel : kAvailable;
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    const auto& [depth, height, width] = pooling.window;
    const double strips =
        steps(pooling.planes()) * steps(width.output, kernels_for(pooling, isa).lanes);
    const double taps = steps(width.kernel * width.stride);
    const Work each = {.taps = taps,
                       .merges = steps(width.kernel - 1),
                       .shuffles = width.stride > 1 ? 2.0 : 0,
                       .carriers = width.stride > 1 ? taps : 0,  // The second load of each tap.
                       .results = 1};
    return each * (strips * steps(height.output)) + Work{.loops = strips, .calls = 4};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<ShiftsPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& shifts() {
  static const Shifts algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
