#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dnn/cpu/fold/tiling.h"
#include "dnn/cpu/fold/transfer.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {

// Feeds stretches of a panel's lines to a scan's kernels, whatever their types and strides.
// Positions count in the direction of the scan.
class Scanner {
 public:
  Scanner(Isa isa, const Scan& scan, const FoldKernels& kernels, Direction direction,
          Company company);

  const Scan& scan() const { return scan_; }
  const Panels& panels() const { return tiling_.panels(); }
  // From one position to the next, in elements.
  std::int64_t step(FoldRole role) const {
    return scan_.reverse ? -scan_.steps[role] : scan_.steps[role];
  }
  // In the line that starts `offset` elements into the operand.
  std::byte* address(Data data, FoldRole role, std::int64_t offset, std::int64_t position) const;

  // Scans positions `begin` to `end` of the panel's lines, from their states unless `begin` is 0.
  // A panel of neighbours is left with the states that they reach.
  void run(Data data, const Panel& panel, std::int64_t begin, std::int64_t end,
           States states) const;
  // Scans the lines in cells `begin` to `end` of the panels, from end to end.
  void run_whole(Data data, std::int64_t begin, std::int64_t end) const;

 private:
  struct Operand {
    FoldRole role;
    bool is_staged;
    Transfer transfer;
  };

  std::vector<Operand> operands(Isa isa) const;
  Tiling::Needs needs(Company company) const;
  Tile tile_at(Data data, const Panel& panel, std::int64_t position, std::int64_t length) const;
  void run_staged(Data data, const Panel& part, std::int64_t position, std::int64_t length,
                  States states) const;

  Scan scan_;
  FoldKernels kernels_;
  Direction direction_;
  bool is_backward_;
  std::vector<Operand> operands_;
  bool is_staged_;
  bool is_distant_;
  Tiling tiling_;
};

// The direction in which vectors suit the scan's output.
Direction natural_direction(const Scan& scan);

}  // namespace opsel::dnn::cpu
