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
    const std::int64_t lanes = kernels_.fold_in.lanes;
    const std::int64_t columns = columns_per_tile(width);
    const std::int64_t overhang =
        (width.output - 1) * width.stride + width.span() - width.pad_begin - width.input;
    // One gap is the padding after a line and the padding before the next.
    pitch_ = round_up(most_covered_by(width, columns) + std::max(width.pad_begin, overhang), lanes);

    const std::int64_t lines = tuning.budget(
        pooling_.planes() * depth.output * height.output * ceil_div(width.output, columns),
        pitch_ * kernels_.carrier_bytes);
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
  Rows() : PassAlgorithm("rows", 1, {24, 12, 64}) {}

  Availability accepts(const Pooling& pooling, Isa isa) const override {
    const Axis& width = pooling.window.width;
    if (!is_contiguous_along(pooling, &PoolStrides::width)) {
      return "the rows are not contiguous in every operand";
    }
    if (width.is_uneven) return "the windows along a row differ in length";
    if (width.stride > 64) return "the stride along a row is more than 64";
    return StagedPass::accepts(pooling, isa, columns_per_tile(width));
  }

  bool prefers(const Pooling& pooling, Isa isa) const override {
    return &cheapest_for_channels_first(pooling, isa) == this;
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
