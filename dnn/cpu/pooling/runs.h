// Stretches of an axis whose windows have one shape, so that one list of taps serves each.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "dnn/cpu/pooling/sweep.h"
#include "dnn/cpu/pooling/tiles.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cpu::pooling {

// Result `first + i * step` is made of `taps.count` elements, from `taps.first + i * source_step`.
struct Run {
  std::int64_t first = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
  Taps taps;
  std::int64_t source_step = 0;
};

// The windows that reach across an input position, which are what a backward pass reads for it.
inline Taps windows_as_taps(const Axis& axis, std::int64_t position) {
  const OutputRange windows = axis.windows_across(position);
  return {windows.begin, std::max<std::int64_t>(windows.end - windows.begin, 0), 1};
}

// The windows that reach no padding.
inline Range whole_windows(const Axis& axis) {
  const std::int64_t room = axis.input + axis.pad_begin - axis.span();
  if (axis.is_uneven || room < 0) return {};
  return {ceil_div(axis.pad_begin, axis.stride), room / axis.stride + 1};
}

// An axis with what is slow to work out about it.
class Runs {
 public:
  explicit Runs(const Axis& axis) : axis_(axis), whole_(whole_windows(axis)) {}

  template <class Visit>
  void forward(Range outputs, Visit visit) const {
    for (std::int64_t at = outputs.begin; at < outputs.end;) {
      const bool is_whole = at >= whole_.begin && at < whole_.end;
      const std::int64_t count = is_whole ? std::min(outputs.end, whole_.end) - at : 1;
      visit(Run{at, count, 1, axis_.taps(at), axis_.stride});
      at += count;
    }
  }

  // Here the results are input positions, and the taps are the undilated windows that hold them.
  template <class Visit>
  void backward(Range inputs, Visit visit) const {
    const std::int64_t stride = axis_.stride;
    // Positions that only whole windows hold repeat their pattern with the stride.
    const Range periodic = {(whole_.begin - 1) * stride + axis_.kernel - axis_.pad_begin,
                            std::min(inputs.end, whole_.end * stride - axis_.pad_begin)};
    for (std::int64_t at = inputs.begin; at < inputs.end;) {
      if (at >= periodic.begin && (periodic.end - at) / stride >= stride && whole_.size() > 0) {
        for (std::int64_t first = at; first < at + stride; ++first) {
          visit(Run{first, ceil_div(periodic.end - first, stride), stride,
                    windows_as_taps(axis_, first), 1});
        }
        at = periodic.end;
        continue;
      }
      Run run{at, 1, 1, windows_as_taps(axis_, at), 0};
      for (++at; at < inputs.end; ++at, ++run.count) {
        const Taps next = windows_as_taps(axis_, at);
        if (next.first != run.taps.first || next.count != run.taps.count) break;
      }
      visit(run);
    }
  }

 private:
  Axis axis_;
  Range whole_;
};

// The input positions between the first and last element of these windows.
Range covered_by(const Axis& axis, Range outputs);
// An upper bound on the size of that, for any `outputs` neighbouring windows.
std::int64_t most_covered_by(const Axis& axis, std::int64_t outputs);

// How many indices lie between the first and the last that so many results could report.
std::int64_t positions_in_tile(const Window& window, std::int64_t rows, std::int64_t columns);

// Lists the taps of a window with these many layers, rows and columns.
std::span<const Tap> list_taps(const Pooling& pooling, const std::array<std::int64_t, 3>& counts,
                               Weight weight, Tap* room);
// Lists the gradients that one input position takes a share of.
std::span<const Tap> list_shares(const Pooling& pooling, const std::array<Taps, 3>& windows,
                                 Tap* room);

}  // namespace opsel::dnn::cpu::pooling
