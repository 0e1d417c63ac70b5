#include "dnn/cpu/pooling/staged.h"

#include <algorithm>

namespace opsel::dnn::cpu::pooling {
namespace {

constexpr std::int64_t kBytesAhead = 512;

void fill_divisors(const Runs& axis, Range outputs, double factor, std::byte* table) {
  axis.for_each(outputs, [&](const Run& run) {
    std::fill_n(reinterpret_cast<float*>(table) + (run.first - outputs.begin), run.count,
                static_cast<float>(factor * static_cast<double>(run.taps.divisor)));
  });
}

}  // namespace

Kernels StagedPass::kernels_of(const Pooling& pooling, Isa isa) {
  const auto& [depth, height, width] = pooling.window;
  return kernels_for(pooling, isa, most_taps(depth) * most_taps(height) + most_taps(width));
}

Availability StagedPass::accepts(const Pooling& pooling, Isa isa, std::int64_t columns) {
  constexpr std::int64_t kLongest = 2048;
  const auto& [depth, height, width] = pooling.window;
  if (width.span() > kLongest || most_taps(depth) * most_taps(height) > kLongest) {
    return "the window is too large for its buffer";
  }
  const Kernels kernels = kernels_of(pooling, isa);
  if (!kernels.fold_in) return kNoKernel;
  if (positions_in_tile(pooling.window, kGroup, columns) > kernels.positions) {
    return "a tile's indices are too far apart to be packed with this type";
  }
  return kAvailable;
}

Work StagedPass::work_down(const Pooling& pooling, Isa isa, bool is_partial) {
  const auto [depth, height, width] = runs_of(pooling);
  const bool is_slid = slides_down(pooling.window);
  Work work = {
      .taps = depth.mean_sources() * height.mean_sources(), .carriers = 1, .loops = 1.0 / kGroup};
  if (is_slid) work.taps = (work.taps + kGroup - 1) / kGroup;
  // So many rows at once are too many streams, which narrow vectors feel most.
  if (isa < Isa::kAvx512 && work.taps > 32) work.taps *= 2;
  if (is_partial) work.partials = work.taps * partial_load(isa) + 1;
  return is_slid ? work * (kGroup * steps(height.results(), kGroup) / steps(height.results()))
                 : work;
}

StagedPass::StagedPass(const Pooling& pooling, Isa isa)
    : pooling_(pooling),
      kernels_(kernels_of(pooling, isa)),
      height_(pooling.window.height),
      width_(pooling.window.width),
      slides_down_(slides_down(pooling.window)) {}

std::int64_t StagedPass::most_rows(std::int64_t wanted, std::int64_t columns) const {
  while (positions_in_tile(pooling_.window, wanted, columns) > kernels_.positions) wanted /= 2;
  return wanted;
}

void StagedPass::reserve_stages(std::int64_t rows, std::int64_t columns, std::int64_t carriers,
                                std::int64_t margin) {
  const Window& window = pooling_.window;
  // Kernels read whole vectors, which may go past the last line or divisor.
  const std::int64_t slack = 3 * kernels_.lanes;
  margin_ = margin;
  carriers_ = round_up(margin + carriers + slack, kernels_.lanes);
  buffer_ = reserve(carriers_ * kernels_.carrier_bytes);
  taps_ = reserve(
      std::max(most_taps(window.depth) * most_taps(window.height), most_taps(window.width)) *
      std::int64_t{sizeof(Tap)});
  row_divisors_ = reserve(rows * size_of(DType::kF32));
  column_divisors_ = reserve((columns + slack) * size_of(DType::kF32));
}

StagedPass::Stages StagedPass::start(const Pointers& data, std::byte* scratch) const {
  Sweep whole = {operands_of(pooling_, data)};
  whole.carriers = scratch + buffer_ + margin_ * kernels_.lane_bytes;
  whole.carrier_gap = carriers_;
  Stages stages = {whole, whole, scratch};
  stages.first.kernel = pooling_.window.height.kernel;
  stages.first.ahead.from = kBytesAhead / size_of(pooling_.dtype);
  stages.second.kernel = pooling_.window.width.kernel;
  stages.second.dilation = pooling_.window.width.dilation;
  stages.second.row_divisors = reinterpret_cast<const float*>(scratch + row_divisors_);
  stages.second.column_divisors = reinterpret_cast<const float*>(scratch + column_divisors_);
  return stages;
}

void StagedPass::clear_buffer(const Stages& stages) const {
  kernels_.clear(stages.scratch + buffer_, carriers_);
}

void StagedPass::pool_columns(Stages& stages, std::int64_t plane, std::int64_t layer, Range rows,
                              Range columns, const Loop& others, std::int64_t pitch) const {
  const Window& window = pooling_.window;
  const PoolStrides& image = pooling_.image;
  const Taps layers = window.depth.taps(layer);
  const std::int64_t top = covered_by(window.height, rows).begin;
  const std::int64_t left = covered_by(window.width, columns).begin;
  stages.second.index_origin = window.index_of(layers.first, top, left);
  Sweep& sweep = stages.first;
  if (!pooling_.is_max) {
    fill_divisors(height_, rows, sweep.weight.f64 * static_cast<double>(layers.divisor),
                  stages.scratch + row_divisors_);
    fill_divisors(width_, columns, 1, stages.scratch + column_divisors_);
  }

  const auto start_at = [&](std::int64_t input_row, std::int64_t row) {
    sweep.start = {plane + image.pixel(layers.first, input_row, left), (row - rows.begin) * pitch,
                   (input_row - top) * window.width.input};
  };
  const Offsets down = {window.height.stride * image.height, pitch,
                        window.height.stride * window.width.input};
  if (slides_down_) {
    const std::int64_t first_row = rows.begin - window.height.pad_begin;
    start_at(first_row, rows.begin);
    sweep.grouped = {rows.size(), down};
    sweep.lines = others;
    sweep.real_begin = -first_row;
    sweep.real_end = window.height.input - first_row;
    return kernels_.slide_in(sweep);
  }
  height_.for_each(rows, [&](const Run& run) {
    start_at(run.taps.first, run.first);
    sweep.taps =
        list_taps(pooling_, {layers.count, run.taps.count, 1}, sweep.weight, room_for_taps(stages));
    kernels_.fold_in(sweep, {{{}, others, {run.count, down}}});
  });
}

}  // namespace opsel::dnn::cpu::pooling
