// How lines of any type and strides reach the kernels: in place, or in tiles through a buffer.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/cpu/fold/panels.h"
#include "dnn/cpu/fold/transfer.h"

namespace opsel::dnn::cpu {

// Which lines a panel may hold.
enum class Company : std::uint8_t {
  kAny,
  kNeighbours,  // A stretch of one row, so that the states of all lines lie in their own order.
  kWholeRow,
};

class Tiling {
 public:
  struct Needs {
    Direction direction;
    std::int64_t block;
    Company company;
    // Of a line, and of its contiguous runs.
    std::int64_t length;
    std::int64_t run;
    // How many operands have an element for each of a line's, and its bytes in the buffer.
    int operands;
    std::int64_t element_bytes;
    // Whether kernels cannot take some operand in place, and whether it must be transposed.
    bool is_staged;
    bool transposes;
    // An operand whose lines lie in another order, if that matters.
    const Layout* other = nullptr;
  };

  Tiling(Panels::Lines lines, const FoldKernels& kernels, const Needs& needs);

  const Panels& panels() const { return panels_; }
  // Whether every operand goes through the buffer, so that several short rows become a long one.
  bool is_packed() const { return is_packed_; }
  std::int64_t elements() const { return lines_ * length_; }

  // Calls visit(part, position, length) for tiles that fit a StagingBuffer, in the order that
  // follows contiguous memory. Their length is a multiple of what kernels group.
  template <class Visit>
  void for_each(const Panel& panel, std::int64_t begin, std::int64_t end, Visit visit) const {
    const std::int64_t down = ceil_div(panel.lines, lines_);
    const std::int64_t along = ceil_div(end - begin, length_);
    for (std::int64_t i = 0; i < (lines_first_ ? along : down); ++i) {
      for (std::int64_t j = 0; j < (lines_first_ ? down : along); ++j) {
        const std::int64_t line = (lines_first_ ? j : i) * lines_;
        const std::int64_t position = begin + (lines_first_ ? i : j) * length_;
        const std::int64_t length = std::min(length_, end - position);
        if (down == 1) {
          visit(panel, position, length);
        } else {
          visit(panel.part(line, std::min(lines_, panel.lines - line)), position, length);
        }
      }
    }
  }

 private:
  bool is_packed_;
  Panels panels_;
  std::int64_t lines_;
  std::int64_t length_;
  bool lines_first_;
};

// Adds a panel's sides, for a buffer in which its lines are `buffer_stride` apart.
void add_lines(Box& box, const Panel& panel, FoldRole role, std::int64_t buffer_stride);

}  // namespace opsel::dnn::cpu
