// Vectors along the row, for channels first. The buffer holds the padding, so its lines need no
// care at their ends.
#include <algorithm>
#include <memory>

#include "dnn/cpu/pooling/staged.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Longer rows are cut into pieces.
std::int64_t columns_per_tile(const Axis& width) {
  constexpr std::int64_t kLongestLine = 1024;
  constexpr std::int64_t kGrain = 32;
  return Tiles::fit(width.output, kLongestLine / width.stride, kGrain);
}

class RowsPass final : public StagedPass {
 public:
  RowsPass(const Pooling& pooling, const Tuning& tuning)
      : StagedPass(with_merged_planes(pooling), tuning.isa) {
    const auto& [depth, height, width] = pooling_.window;
    const std::int64_t lanes = kernels_.lanes;
    const std::int64_t columns = columns_per_tile(width);
    const std::int64_t overhang =
        (width.output - 1) * width.stride + width.span() - width.pad_begin - width.input;
    // One gap is the padding after a line and the padding before the next.
    pitch_ = round_up(most_covered_by(width, columns) + std::max(width.pad_begin, overhang), lanes);

    const std::int64_t lines = tuning.budget(
        pooling_.planes() * depth.output * height.output * ceil_div(width.output, columns),
        pitch_ * bytes_per_carrier());
    const std::int64_t rows = Tiles::fit(height.output, most_rows(lines, columns), kGroup);
    const std::int64_t planes =
        Tiles::fit(pooling_.channels, lines / rows, lines / rows >= kGroup ? kGroup : 1);
    tiles_ = {{pooling_.batch, pooling_.channels, depth.output, height.output, width.output},
              {1, planes, 1, rows, columns}};
    reserve_stages(rows, columns, planes * rows * pitch_, round_up(width.pad_begin, lanes));
  }

  void run(const Pointers& data, Range numbers, std::byte* scratch) const override {
    const Axis& width = pooling_.window.width;
    const PoolStrides& pooled = pooling_.pooled;
    Stages stages = start(data, scratch);
    auto& [first, second, unused] = stages;
    first.lanes = {INT64_MAX, {.from = 1, .to = 1, .position = 1}};
    tiles_.for_each(numbers, [&](const Tiles::Tile& tile) {
      const auto& [image, planes, layer, rows, columns] = tile;
      const Range real = covered_by(width, columns);
      // A longer line has overwritten what is padding for this one.
      if (real.size() < first.lanes.count) clear_buffer(stages);
      first.lanes.count = real.size();
      const std::int64_t plane_pitch = rows.size() * pitch_;
      pool_columns(stages, pooling_.image.plane(image.begin, planes.begin), layer.begin, rows,
                   columns, {planes.size(), {pooling_.image.channel, plane_pitch}}, pitch_);

      second.start = {columns.begin * width.stride - width.pad_begin - real.begin,
                      pooled.plane(image.begin, planes.begin) +
                          pooled.pixel(layer.begin, rows.begin, columns.begin)};
      second.lanes = {columns.size(), {.from = width.stride, .to = 1, .column = 1}};
      kernels_.along_out(second,
                         {{{},
                           {planes.size(), {plane_pitch, pooled.channel}},
                           {rows.size(), {.from = pitch_, .to = pooled.height, .row = 1}}}});
    });
  }

 private:
  std::int64_t pitch_;
};

class Rows final : public PassAlgorithm {
 public:
  Rows() : PassAlgorithm("rows", 2, {64}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Axis& width = pooling.window.width;
    if (!is_contiguous_along(pooling, &PoolStrides::width)) {
      return "the rows are not contiguous in every operand";
    }
    if (width.is_uneven) return "the windows along a row differ in length";
    if (width.stride > 64) return "the stride along a row is more than 64";
    return StagedPass::accepts(pooling, isa, columns_per_tile(width));
  }

  Work work(const Pooling& pooling, Isa isa) const override {
    constexpr double kTileBytes = 48 << 10;
    const Kernels kernels = StagedPass::kernels_of(pooling, isa);
    const auto& [depth, height, width] = pooling.window;
    const std::int64_t lanes = kernels.lanes;
    const double rows = steps(pooling.planes()) * steps(depth.output) * steps(height.output);
    const double parts = steps((std::min(lanes, width.output) - 1) * width.stride + 1, lanes);
    const double shuffled =
        isa >= Isa::kAvx512 && width.dilation == 1 ? steps(std::min(width.kernel - 1, lanes)) : 0;
    const Work part = {.merges = steps(width.kernel - 1),
                       .shuffles = shuffled + (width.stride > 1 ? 2 : 0),
                       .carriers = 2 * (steps(width.kernel) - shuffled),
                       .loops = 1.0 / kGroup};
    const Work along =
        part * parts + Work{.results = 1, .partials = width.output < lanes ? 1.0 : 0};
    const double carriers = rows * steps(width.input, lanes);
    const double tiles =
        std::max(steps(depth.output), carriers * steps(lanes * kernels.carrier_bytes) / kTileBytes);
    return StagedPass::work_down(pooling, isa, width.input < lanes) * carriers +
           along * (rows * steps(width.output, lanes)) +
           Work{.loops = rows * (slides_down(pooling.window) ? 0.5 : 1),
                .calls = tiles * (2 + (slides_down(pooling.window) ? 1 : Runs(height).count()))};
  }

  PassPtr make(const Pooling& pooling, const Tuning& tuning) const override {
    return std::make_unique<RowsPass>(pooling, tuning);
  }
};

}  // namespace

const PassAlgorithm& rows() {
  static const Rows algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu::pooling
