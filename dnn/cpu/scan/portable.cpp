// The defining loop for every type and layout, with the lines shared among threads.
#include "dnn/cpu/scan/line_scan.h"

namespace opsel::dnn::cpu {
namespace {

class PortableScan final : public LineScanAlgorithm {
 public:
  PortableScan() : LineScanAlgorithm("portable", kReproducible) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }

 private:
  FoldKernels kernels(const Scan& scan, Isa /*isa*/) const override {
    return loop_scan_kernels(scan.fold, scan.dtype(kFoldOut));
  }
  Direction direction(const Scan& scan) const override { return natural_direction(scan); }
};

}  // namespace

const Algorithm& portable_scan() {
  static const PortableScan algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
