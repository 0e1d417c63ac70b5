#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "dnn/cpu/fold/panels.h"
#include "dnn/cpu/fold/transfer.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {

// Feeds stretches of a panel's lines to a scan's kernels, whatever their types and strides.
// Positions count in the direction of the scan.
class Scanner {
 public:
  Scanner(Isa isa, const Scan& scan, const FoldKernels& kernels, Direction direction);

  const Scan& scan() const { return scan_; }
  const FoldKernels& kernels() const { return kernels_; }
  Direction direction() const { return direction_; }
  // From one position to the next, in elements.
  std::int64_t step(FoldRole role) const {
    return scan_.reverse ? -scan_.steps[role] : scan_.steps[role];
  }
  std::byte* address(Data data, FoldRole role, std::int64_t line, std::int64_t position) const;

  // Continues lines `first` to `first + count`, from their states, over positions `begin` to `end`.
  void run(Data data, std::int64_t first, std::int64_t count, std::int64_t begin, std::int64_t end,
           States states) const;

 private:
  // An operand as rows and columns, where kernels need contiguous columns.
  struct View {
    std::int64_t row_stride;
    std::int64_t column_stride;
    bool is_staged;
    Transfer transfer;
  };

  Tile tile_at(Data data, std::int64_t first, std::int64_t count, std::int64_t position,
               std::int64_t length) const;
  void run_staged(Tile tile, States states) const;

  Scan scan_;
  FoldKernels kernels_;
  Direction direction_;
  bool is_backward_;
  bool is_staged_ = false;
  std::vector<View> views_;
  Tiling tiling_;
};

// The direction in which vectors suit the scan's output.
Direction natural_direction(const Scan& scan);

}  // namespace opsel::dnn::cpu
