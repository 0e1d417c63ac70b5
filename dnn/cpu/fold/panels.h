// How lines are shared among threads, and cut into tiles that kernels can take.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/fold/kernels.h"

namespace opsel::dnn::cpu {

// Neighbouring lines: the innermost dimension of a layout that says where lines start.
inline std::int64_t inner_size(const Layout& lines) {
  return lines.rank() == 0 ? 1 : lines.shape[-1];
}
inline std::int64_t inner_stride(const Layout& lines) {
  return lines.rank() == 0 ? 1 : lines.strides[-1];
}

// The direction in which vectors suit lines that take this step.
Direction natural_direction(const Layout& lines, std::int64_t step);

// The thread counts worth trying for work that takes one thread about this long, the likeliest
// first.
std::vector<Config> thread_configs(const Machine& machine, double nanoseconds);
double estimated_nanoseconds(const Problem& problem, const FoldKernels& kernels);

// Calls visit(first, count) for panels of neighbours that cover lines `begin` to `end`.
template <class Visit>
void for_each_panel(std::int64_t inner, std::int64_t begin, std::int64_t end, Visit visit) {
  for (std::int64_t row_end = begin == 0 ? inner : round_up(begin + 1, inner); begin < end;
       row_end += inner) {
    for (const std::int64_t stop = std::min(row_end, end); begin < stop;) {
      const std::int64_t count = std::min(stop - begin, PanelStates::kLines);
      visit(begin, count);
      begin += count;
    }
  }
}

// Shares `count` lines evenly, as far as neighbours may be parted only at multiples of `granule`.
template <class Visit>
void parallel_panels(Executor& executor, int threads, std::int64_t count, std::int64_t inner,
                     std::int64_t granule, Visit visit) {
  if (threads == 1) return for_each_panel(inner, 0, count, visit);
  const auto snapped = [&](std::int64_t line) {
    const std::int64_t within = line % inner;
    return line - within + std::min(inner, (within + granule / 2) / granule * granule);
  };
  parallel_ranges(executor, threads, count,
                  [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                    for_each_panel(inner, snapped(begin), snapped(end), visit);
                  });
}

// Holds a tile of an operand whose type or strides the kernels do not take.
struct alignas(64) StagingBuffer {
  static constexpr std::int64_t kBytes = 32 << 10;
  std::array<std::byte, kBytes> bytes;
};

// The tiles that go through a StagingBuffer. Their length is a multiple of what kernels group.
class Tiling {
 public:
  // `element_bytes` are needed for each element. Tiles that are transposed must be larger.
  // Kernels that are exact group nothing, so their tiles can be shorter and hold more lines.
  Tiling(Direction direction, std::int64_t length, std::int64_t inner, std::int64_t element_bytes,
         bool transposes, bool is_exact = false);

  std::int64_t elements() const { return lines_ * length_; }

  // Calls visit(line, lines, position, length), in the order that follows contiguous memory.
  template <class Visit>
  void for_each(std::int64_t lines, std::int64_t begin, std::int64_t end, Visit visit) const {
    const std::int64_t down = ceil_div(lines, lines_);
    const std::int64_t along = ceil_div(end - begin, length_);
    for (std::int64_t i = 0; i < (lines_first_ ? along : down); ++i) {
      for (std::int64_t j = 0; j < (lines_first_ ? down : along); ++j) {
        const std::int64_t line = (lines_first_ ? j : i) * lines_;
        const std::int64_t position = begin + (lines_first_ ? i : j) * length_;
        visit(line, std::min(lines_, lines - line), position, std::min(length_, end - position));
      }
    }
  }

 private:
  std::int64_t lines_;
  std::int64_t length_;
  bool lines_first_;
};

}  // namespace opsel::dnn::cpu
