// Global pooling with channels first, where each window is one contiguous run of elements.
#include <memory>

#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

Kernels kernels_of(const Pooling& pooling, Isa isa) {
  constexpr std::int64_t kFewestLanes = 4;
  return kernels_for(pooling, isa, pooling.window.inputs() / kFewestLanes);
}

class WholePlanesPass final : public Pass {
 public:
  WholePlanesPass(const Pooling& pooling, const Tuning& tuning)
      : pooling_(with_merged_planes(pooling)), kernels_(kernels_of(pooling, tuning.isa)) {
    // Results are stored a vector at a time, so they must be neighbours.
    const std::int64_t budget =
        tuning.budget(pooling.planes(), pooling.window.inputs() * size_of(pooling.dtype));
    const std::int64_t planes = pooling_.pooled.channel != 1
                                    ? 1
                                    : Tiles::fit(pooling_.channels, budget,
                                                 budget < kernels_.lanes ? kGroup : kernels_.lanes);
    tiles_ = {{pooling_.batch, pooling_.channels, 1, 1, 1},
              {1, planes, 1, 1, 1},
              {1, pooling_.pooled.channel == 1 ? pooling_.channels : 1, 1, 1, 1}};
  }

  void run(const Pointers& data, Range numbers, std::byte* /*scratch*/) const override {
    const auto& [depth, height, width] = pooling_.window;
    WindowSweep sweep = {operands_of(pooling_, data)};
    sweep.steps.count = pooling_.window.inputs() / kernels_.lanes;
    sweep.rest = pooling_.window.inputs() % kernels_.lanes;
    sweep.divisor =
        sweep.weight.f64 *
        static_cast<double>(depth.taps(0).divisor * height.taps(0).divisor * width.taps(0).divisor);
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const std::int64_t image = tile[0].begin;
      const Range planes = tile[1];
      sweep.start = {pooling_.image.plane(image, planes.begin),
                     pooling_.pooled.plane(image, planes.begin)};
      sweep.inner = {planes.size(), {pooling_.image.channel, 1}};
      kernels_.whole_planes(sweep);
    });
  }

 private:
  Pooling pooling_;
  Kernels kernels_;
};

class WholePlanes final : public PassAlgorithm {
 public:
  WholePlanes() : PassAlgorithm("whole_planes", 2, {256}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Window& window = pooling.window;
    for (const Axis& axis : {window.depth, window.height, window.width}) {
      if (axis.output != 1 || axis.taps(0).count != axis.input)
        return "a window is not a whole plane";
    }
    if (!is_contiguous_along(pooling, &PoolStrides::width) ||
        !has_flat_planes(window, pooling.image, &Axis::input)) {
      return "the planes are not contiguous";
    }
    return kernels_of(pooling, isa).whole_planes != nullptr ? kAvailable : kNoKernel;
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    const std::int64_t lanes = kernels_of(pooling, isa).lanes;
    const Work plane = {.taps = steps(pooling.window.inputs() + 1, lanes),
                        .merges = 1,
                        .shuffles = 2,
                        .carriers = 2,
                        .results = 1 / steps(lanes),
                        .partials = partial_load(isa),
                        .loops = 1.0 / kGroup};
    const Pooling merged = with_merged_planes(pooling);
    return (plane * (kGroup * steps(merged.channels, kGroup)) + Work{.calls = 1}) *
           steps(merged.batch);
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<WholePlanesPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& whole_planes() {
  static const WholePlanes algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
