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

// An axis as one direction of pooling sees it, with what is slow to work out. Forward, its sources
// are the input. Backward, its results are, and its sources are the windows.
class Runs {
 public:
  explicit Runs(const Axis& axis, bool is_backward = false);

  std::int64_t results() const { return is_backward_ ? axis_.input : axis_.output; }
  std::int64_t sources() const { return is_backward_ ? axis_.output : axis_.input; }
  // An upper bound on those of one result.
  std::int64_t most_sources() const;
  // An upper bound on the distance from the first of those to past the last.
  std::int64_t widest() const;
  // Those between the first and the last of these results'.
  Range sources_of(Range results) const;

  // For estimates: those of an average result, and about how many runs there are.
  double mean_sources() const;
  double count() const;

  // Among these results, the pattern of sources repeats with `period`, `source_step` further on.
  Range periodic() const { return periodic_; }
  std::int64_t period() const { return is_backward_ ? axis_.stride : 1; }
  std::int64_t source_step() const { return is_backward_ ? 1 : axis_.stride; }

  // Backward, they are the windows that reach across the result. Dilated ones may not hold it.
  Taps taps(std::int64_t at) const {
    if (!is_backward_) return axis_.taps(at);
    const OutputRange windows = axis_.windows_across(at);
    return {windows.begin, std::max<std::int64_t>(windows.end - windows.begin, 0), 1};
  }

  template <class Visit>
  void for_each(Range results, Visit visit) const {
    const std::int64_t end = std::min(results.end, periodic_.end);
    const std::int64_t step = period();
    for (std::int64_t at = results.begin; at < results.end;) {
      // A long period is better served by the runs within it.
      const bool repeats = at >= periodic_.begin && end - at >= step * step;
      if (!repeats) {
        const Run run = {at, alike({at, results.end}), 1, taps(at), 0};
        visit(run);
        at += run.count;
        continue;
      }
      for (std::int64_t first = at; first < at + step; ++first) {
        visit(Run{first, step == 1 ? end - at : ceil_div(end - first, step), step, taps(first),
                  source_step()});
      }
      at = end;
    }
  }

 private:
  // How many of these results, from the first on, have the very same sources.
  std::int64_t alike(Range results) const;

  Axis axis_;
  bool is_backward_;
  Range periodic_;
};

// Depth, height and width.
std::array<Runs, 3> runs_of(const Pooling& pooling);

// The most real elements that a window has along this axis, or along all of them.
std::int64_t most_taps(const Axis& axis);
std::int64_t most_taps(const Window& window);

// The input positions between the first and last element of these windows.
Range covered_by(const Axis& axis, Range outputs);
// An upper bound on the size of that, for any `outputs` neighbouring windows.
std::int64_t most_covered_by(const Axis& axis, std::int64_t outputs);

// How many indices lie between the first and the last that so many results could report.
std::int64_t positions_in_tile(const Window& window, std::int64_t rows, std::int64_t columns);

// Lists the taps of a window with these many layers, rows and columns.
std::span<const Tap> list_taps(const Pooling& pooling, const std::array<std::int64_t, 3>& counts,
                               Weight weight, Tap* room);
// Lists the gradients that the first input position of these runs takes a share of. With no `x`, it
// lists their rows.
std::span<const Tap> list_shares(const Pooling& pooling, const Run& z, const Run& y, const Run* x,
                                 Tap* room);

}  // namespace opsel::dnn::cpu::pooling
