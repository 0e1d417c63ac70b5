// How lines are grouped into panels, which threads share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "dnn/core/layout.h"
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

// In elements, indexed by FoldRole.
using Offsets = std::array<std::int64_t, 3>;

// A box of lines that are worked on together. Their states lie in its row-major order.
struct Panel {
  struct Side {
    std::int64_t size;
    Offsets strides;
  };

  const Side& row() const { return sides[rank - 1]; }
  // `count` lines from `line` on, which lie in one row.
  Panel part(std::int64_t line, std::int64_t count) const;

  // Calls visit(offsets, line) with the first line of each row.
  template <class Visit>
  void for_each_row(Visit visit) const {
    const Side& outer = sides[std::max(rank - 2, 0)];
    for (std::int64_t line = 0; line < lines;) {
      Offsets at = line == 0 ? offsets : offsets_of(line);
      for (std::int64_t i = 0; i < outer.size && line < lines; ++i, line += row().size) {
        visit(at, line);
        for (int role = 0; role < 3; ++role) at[role] += outer.strides[role];
      }
    }
  }
  Offsets offsets_of(std::int64_t line) const;

  // How many lines the earlier panels hold.
  std::int64_t first;
  std::int64_t lines;
  Offsets offsets;
  int rank;
  std::array<Side, kMaxRank> sides;
};

// A grid over the dimensions in which lines start. Threads share its cells, so nothing in it may
// follow their number.
class Panels {
 public:
  // A layout for each role, all of one shape.
  using Lines = std::span<const Layout>;

  // Each panel is up to `most` lines of one row, which is parted at multiples of `granule`.
  static Panels of_neighbours(Lines lines, std::int64_t most, std::int64_t granule);
  // Each panel is a box of up to `most` lines, which is not thin in the memory of `other` either,
  // if that is given. Its rows run along its longest side unless neighbours are `enough` for a row.
  static Panels of_boxes(Lines lines, const Layout* other, std::int64_t most, std::int64_t enough);

  std::int64_t cells() const { return cells_; }
  std::int64_t most_lines() const;

  // Calls visit(panel) for panels that cover cells `begin` to `end`.
  template <class Visit>
  void for_each(std::int64_t begin, std::int64_t end, Visit visit) const {
    Panel panel;
    while (begin < end) {
      begin += make(begin, end - begin, panel);
      visit(panel);
    }
  }

 private:
  struct Dimension {
    Panel::Side whole;
    std::int64_t extent = 1;
    std::int64_t cells = 1;
    // Its place among a panel's sides, if it is one.
    int side = -1;
  };

  explicit Panels(Lines lines);
  void grow(const Dims& order, std::int64_t most);
  void settle(int row);
  // Returns how many of the `available` cells from `cell` on the panel has taken.
  std::int64_t make(std::int64_t cell, std::int64_t available, Panel& panel) const;

  std::array<Dimension, kMaxRank> dimensions_{};
  int rank_;
  int sides_ = 0;
  std::int64_t cells_ = 1;
  // The most cells of a row that one panel takes.
  std::int64_t joined_ = 1;
};

}  // namespace opsel::dnn::cpu
