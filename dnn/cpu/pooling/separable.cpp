// Two stages with vectors across the channels, for windows that overlap much.
#include <algorithm>
#include <memory>

#include "dnn/cpu/pooling/staged.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Wide enough that little of the first stage is done twice.
std::int64_t columns_per_tile(const Axis& width) {
  return Tiles::fit(width.output, std::max<std::int64_t>(64, 4 * width.kernel), kGroup);
}

class SeparablePass final : public StagedPass {
 public:
  SeparablePass(const Pooling& pooling, const Tuning& tuning) : StagedPass(pooling, tuning.isa) {
    const auto& [depth, height, width] = pooling.window;
    const std::int64_t columns = columns_per_tile(width);
    const std::int64_t line = most_covered_by(width, columns);
    const std::int64_t budget = tuning.budget(pooling.planes() * pooling.window.outputs() / columns,
                                              line * kernels_.carrier_bytes);
    const std::int64_t channels =
        Tiles::fit(pooling.channels, budget / std::min<std::int64_t>(kGroup, height.output),
                   kernels_.fold_in.lanes);
    const std::int64_t rows =
        Tiles::fit(height.output, most_rows(budget / channels, columns), kGroup);
    tiles_ = {{pooling.batch, depth.output, height.output, width.output, pooling.channels},
              {1, 1, rows, columns, channels}};
    reserve_stages(rows, columns, rows * line * channels, 0);
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    const Axis& width = pooling_.window.width;
    const PoolStrides& pooled = pooling_.pooled;
    Stages stages = start(data, scratch);
    auto& [first, second, unused] = stages;
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto& [image, layer, rows, columns, channels] = tile;
      const Range real = covered_by(width, columns);
      const std::int64_t pitch = real.size() * channels.size();
      // Without gaps between pixels or positions to track, a row is one long run of lanes.
      const bool is_flat = pooling_.image.width == channels.size() && !pooling_.has_indices();
      first.lanes.count = is_flat ? pitch : channels.size();
      pool_columns(stages, pooling_.image.plane(image.begin, channels.begin), layer.begin, rows,
                   columns, {is_flat ? 1 : real.size(), {pooling_.image.width, channels.size(), 1}},
                   pitch);

      second.real_begin = real.begin - (columns.begin - width.pad_begin);
      second.real_end = second.real_begin + real.size();
      second.start = {-second.real_begin * channels.size(),
                      pooled.plane(image.begin, channels.begin) +
                          pooled.pixel(layer.begin, rows.begin, columns.begin)};
      second.grouped = {columns.size(), {.from = channels.size(), .to = pooled.width, .column = 1}};
      second.lines = {rows.size(), {.from = pitch, .to = pooled.height, .row = 1}};
      second.lanes.count = channels.size();
      kernels_.slide_out(second);
    });
  }
};

class Separable final : public PassAlgorithm {
 public:
  Separable() : PassAlgorithm("separable", 1, {32, 16, 128}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Axis& width = pooling.window.width;
    if (!is_contiguous_along(pooling, &PoolStrides::channel)) {
      return "the channels are not contiguous in every operand";
    }
    if (!slides(width)) return "it needs undilated windows, 3 or more wide, with a stride of 1";
    return StagedPass::accepts(pooling, isa, columns_per_tile(width));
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
