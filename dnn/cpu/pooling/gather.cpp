// Max pooling's backward pass after the commonest windows. Each result is made once, in registers,
// from the few gradients that are expected to reach it. If an index lies elsewhere, `scatter` does
// the work again.
#include <memory>

#include "dnn/cpu/matmul/tile.h"
#include "dnn/cpu/pooling/gather_kernel.h"
#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {
namespace {

class GatherPass final : public Pass {
 public:
  GatherPass(const Pooling& pooling, Isa isa)
      : pooling_(pooling), kernel_(gather_kernel(isa, pooling.dtype)) {
    const std::int64_t pairs = Halving(pooling.window.height).pairs();
    tiles_ = {{pooling.batch, pairs, 1, 1, 1}, {1, 1, 1, 1, 1}, {1, pairs, 1, 1, 1}};
  }

  void run(const Pointers& data, Range numbers, std::byte* /*scratch*/) const override {
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      if (*data.needs_mending) return;
      if (!kernel_(pooling_, data, tile[0].begin, tile[1])) *data.needs_mending = true;
    });
  }

 private:
  Pooling pooling_;
  GatherKernel kernel_;
};

class Gather final : public PassAlgorithm {
 public:
  Gather() : PassAlgorithm("gather", 1, {16}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    if (!is_f32_or_half(pooling.dtype)) return kNoKernel;
    if (!is_contiguous_along(pooling, &PoolStrides::channel) || pooling.channels < f32_lanes(isa)) {
      return "it needs a vector of contiguous channels in every operand";
    }
    const auto& [depth, height, width] = pooling.window;
    const auto is_halved = [](const Axis& axis) {
      return axis.output > 1 && axis.input >= 2 * axis.output - 1 &&
             axis.input <= 2 * axis.output + 2;
    };
    if (depth.input > 1 || depth.output > 1 || !is_halved(height) || !is_halved(width)) {
      return "it is for planes that were halved in both of two dimensions";
    }
    return pooling.window.inputs() > 1 << 28 ? "a plane has more than 2^28 elements" : kAvailable;
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    // A square of vectors takes as long as `scatter` does for so many gradients.
    constexpr double kScalarsPerSquare = 6.5;
    constexpr std::int64_t kSquaresToBegin = 2;
    const Window& window = pooling.window;
    const double walks = steps(pooling.batch) * steps(Halving(window.height).pairs()) *
                         steps(pooling.channels, f32_lanes(isa));
    return {.scalars =
                walks * steps(Halving(window.width).pairs() + kSquaresToBegin) * kScalarsPerSquare};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<GatherPass>(pooling, tuning.isa);
  }

  const PassAlgorithm* fallback() const override { return &scatter(); }
};

}  // namespace

const PassAlgorithm& gather() {
  static const Gather algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
