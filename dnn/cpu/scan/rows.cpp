// A scan within registers along each line. Lines that are not contiguous are gathered first, so the
// order of operations is the same in every layout.
#include "dnn/cpu/scan/line_scan.h"

namespace opsel::dnn::cpu {
namespace {

class RowScan final : public LineScanAlgorithm {
 public:
  RowScan() : LineScanAlgorithm("rows", kReproducible) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    return vector_availability(Scan(problem), machine.isa);
  }
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    if (is_better_transposed(problem)) return false;
    const Scan scan(problem);
    // The loop overlaps short lines well, and a tree gains least in the widest types.
    const std::int64_t shortest = scan.dtype(kFoldX) == DType::kF64 ? 32 : 8;
    const bool is_cheap = scan.fold == Fold::kSum || scan.fold == Fold::kProduct;
    if (is_cheap && scan.length < shortest) return false;
    return natural_direction(scan) == Direction::kAlong && has_enough_lines(problem, machine);
  }

 private:
  FoldKernels kernels(const Scan& scan, Isa isa) const override {
    return vector_kernels(scan, isa)->scan;
  }
  Direction direction(const Scan& /*scan*/) const override { return Direction::kAlong; }
};

}  // namespace

const Algorithm& row_scan() {
  static const RowScan algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
