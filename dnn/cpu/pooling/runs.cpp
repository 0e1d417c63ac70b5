#include "dnn/cpu/pooling/runs.h"

#include <algorithm>

namespace opsel::dnn::cpu::pooling {

namespace {

// The windows that reach no padding.
Range whole_windows(const Axis& axis) {
  const std::int64_t room = axis.input + axis.pad_begin - axis.span();
  if (axis.is_uneven || room < 0) return {};
  return {ceil_div(axis.pad_begin, axis.stride), room / axis.stride + 1};
}

}  // namespace

Runs::Runs(const Axis& axis, bool is_backward)
    : axis_(axis), is_backward_(is_backward), periodic_(whole_windows(axis)) {
  if (periodic_.size() <= 0) periodic_ = {};
  if (!is_backward || periodic_.size() == 0) return;
  // The positions that no other windows reach across.
  periodic_ = {
      std::max<std::int64_t>((periodic_.begin - 1) * axis.stride + axis.span() - axis.pad_begin, 0),
      std::min(periodic_.end * axis.stride - axis.pad_begin, axis.input)};
}

std::int64_t Runs::most_sources() const {
  return is_backward_ ? std::min(widest(), axis_.is_uneven ? INT64_MAX : axis_.kernel)
                      : most_taps(axis_);
}

std::int64_t Runs::widest() const {
  if (!is_backward_) return most_covered_by(axis_, 1);
  return std::min(axis_.output, axis_.is_uneven ? ceil_div(axis_.output, axis_.input) + 1
                                                : ceil_div(axis_.span(), axis_.stride));
}

double Runs::mean_sources() const {
  const auto output = static_cast<double>(axis_.output);
  const auto input = static_cast<double>(axis_.input);
  // A window that reaches the padding loses about half of that.
  const double edges =
      output - static_cast<double>(std::max<std::int64_t>(whole_windows(axis_).size(), 0));
  const auto most = static_cast<double>(most_taps(axis_));
  const double lost = std::min(
      0.5 * static_cast<double>(axis_.pad_begin) / static_cast<double>(axis_.dilation), 0.5 * most);
  const double taps =
      axis_.is_uneven ? input / output + 1 - 1 / output : most - lost * edges / output;
  return is_backward_ ? taps * output / input : taps;
}

double Runs::count() const {
  const std::int64_t periodic = periodic_.size() >= period() * period() ? periodic_.size() : 0;
  const std::int64_t runs = results() - periodic + (periodic > 0 ? period() : 0);
  return static_cast<double>(is_backward_ && axis_.dilation == 1 ? std::min(runs, 2 * sources() + 1)
                                                                 : runs);
}

Range Runs::sources_of(Range results) const {
  if (!is_backward_) return covered_by(axis_, results);
  const std::int64_t end = axis_.windows_across(results.end - 1).end;
  return {std::min(axis_.windows_across(results.begin).begin, end), end};
}

std::int64_t Runs::alike(Range results) const {
  if (!is_backward_ || axis_.dilation > 1) return 1;
  // They last until the first window ends, or the one after the last begins.
  const auto [first, next] = axis_.windows_across(results.begin);
  if (first < next) results.end = std::min(results.end, covered_by(axis_, {first, first + 1}).end);
  if (next < axis_.output) results.end = std::min(results.end, axis_.taps(next).first);
  return results.size();
}

std::array<Runs, 3> runs_of(const Pooling& pooling) {
  const auto& [depth, height, width] = pooling.window;
  return {Runs(depth, pooling.is_backward), Runs(height, pooling.is_backward),
          Runs(width, pooling.is_backward)};
}

std::int64_t most_taps(const Axis& axis) {
  return axis.dilation == 1 ? std::min(axis.kernel, axis.input)
                            : std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
}

std::int64_t most_taps(const Window& window) {
  return most_taps(window.depth) * most_taps(window.height) * most_taps(window.width);
}

Range covered_by(const Axis& axis, Range outputs) {
  if (axis.is_uneven) {
    const Taps last = axis.taps(outputs.end - 1);
    return {axis.taps(outputs.begin).first, last.first + last.count};
  }
  return {std::max<std::int64_t>(outputs.begin * axis.stride - axis.pad_begin, 0),
          std::min((outputs.end - 1) * axis.stride - axis.pad_begin + axis.span(), axis.input)};
}

std::int64_t most_covered_by(const Axis& axis, std::int64_t outputs) {
  return std::min((std::min(outputs, axis.output) - 1) * axis.stride + axis.span(), axis.input);
}

std::int64_t positions_in_tile(const Window& window, std::int64_t rows, std::int64_t columns) {
  return window.index_of(most_covered_by(window.depth, 1) - 1,
                         most_covered_by(window.height, rows) - 1,
                         most_covered_by(window.width, columns));
}

std::span<const Tap> list_taps(const Pooling& pooling, const std::array<std::int64_t, 3>& counts,
                               Weight weight, Tap* room) {
  const auto& [depth, height, width] = pooling.window;
  Tap* next = room;
  for (std::int64_t i = 0, z = 0; i < counts[0]; ++i, z += depth.dilation) {
    for (std::int64_t j = 0, y = 0; j < counts[1]; ++j, y += height.dilation) {
      for (std::int64_t k = 0, x = 0; k < counts[2]; ++k, x += width.dilation) {
        *next++ = {pooling.image.pixel(z, y, x), pooling.window.index_of(z, y, x), weight};
      }
    }
  }
  return {room, next};
}

std::span<const Tap> list_shares(const Pooling& pooling, const Run& z, const Run& y, const Run* x,
                                 Tap* room) {
  // Calls visit(number, divisor) for the windows that hold the run's first position.
  const auto for_each_share = [](const Axis& axis, const Run* run, auto visit) {
    if (run == nullptr) return visit(0, 1);
    for (std::int64_t i = 0, at = run->taps.first; i < run->taps.count; ++i, ++at) {
      if (axis.holds(at, run->first)) visit(i, axis.taps(at).divisor);
    }
  };
  const Window& window = pooling.window;
  Tap* next = room;
  for_each_share(window.depth, &z, [&](std::int64_t layer, std::int64_t layers) {
    for_each_share(window.height, &y, [&](std::int64_t row, std::int64_t rows) {
      for_each_share(window.width, x, [&](std::int64_t column, std::int64_t columns) {
        *next++ = {pooling.pooled.pixel(layer, row, column), 0,
                   Weight(1 / static_cast<double>(layers * rows * columns))};
      });
    });
  });
  return {room, next};
}

}  // namespace opsel::dnn::cpu::pooling
