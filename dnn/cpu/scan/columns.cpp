// Vectors across neighbouring lines, for a scan along an outer dimension or of short lines.
#include "dnn/cpu/scan/line_scan.h"

namespace opsel::dnn::cpu {
namespace {

class ColumnScan final : public LineScanAlgorithm {
 public:
  ColumnScan() : LineScanAlgorithm("columns", OPSEL_DETERMINISTIC) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    const Scan scan(problem);
    return scan.count() == 1 ? "there is only one line" : vector_availability(scan, machine.isa);
  }
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    if (is_better_transposed(problem)) return true;
    return natural_direction(Scan(problem)) == Direction::kAcross &&
           has_enough_lines(problem, machine);
  }

 private:
  FoldKernels kernels(const Scan& scan, Isa isa) const override {
    return vector_kernels(scan, isa)->scan;
  }
  Direction direction(const Scan& /*scan*/) const override { return Direction::kAcross; }
};

}  // namespace

const Algorithm& column_scan() {
  static const ColumnScan algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
