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
      : pooling_(with_merged_planes(pooling)),
        kernel_(kernels_of(pooling, tuning.isa).whole_planes) {
    // Results are stored a vector at a time, so they must be neighbours.
    const std::int64_t budget =
        tuning.budget(pooling.planes(), pooling.window.inputs() * size_of(pooling.dtype));
    const std::int64_t planes = pooling_.pooled.channel != 1
                                    ? 1
                                    : Tiles::fit(pooling_.channels, budget,
                                                 budget < kernel_.lanes ? kGroup : kernel_.lanes);
    tiles_ = {{pooling_.batch, pooling_.channels, 1, 1, 1}, {1, planes, 1, 1, 1}};
  }

  void run(const Pointers& data, Range numbers, std::byte* /*scratch*/) const override {
    const auto& [depth, height, width] = pooling_.window;
    Sweep sweep = sweep_of(pooling_, data);
    sweep.lanes = {pooling_.window.inputs(), {.from = 1, .position = 1}};
    sweep.divisor =
        sweep.weight.f64 *
        static_cast<double>(depth.taps(0).divisor * height.taps(0).divisor * width.taps(0).divisor);
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const std::int64_t image = tile[0].begin;
      const Range planes = tile[1];
      sweep.start = {pooling_.image.plane(image, planes.begin),
                     pooling_.pooled.plane(image, planes.begin)};
      sweep.grouped = {planes.size(), {pooling_.image.channel, 1}};
      kernel_(sweep);
    });
  }

 private:
  Pooling pooling_;
  SweepKernel kernel_;
};

class WholePlanes final : public PassAlgorithm {
 public:
  WholePlanes() : PassAlgorithm("whole_planes", 1, {256}) {}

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
    const Kernels kernels = kernels_of(pooling, isa);
    if (!kernels.whole_planes) return "it has no kernel for this type";
    if (window.inputs() > kernels.positions) {
      return "a plane's indices are too large to be packed with this type";
    }
    return kAvailable;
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
