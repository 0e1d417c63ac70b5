// The defining loop for every type and layout, with the lines shared among threads.
#include <algorithm>
#include <complex>
#include <cstdint>

#include "dnn/cpu/fold/loop.h"
#include "dnn/cpu/scan/line_scan.h"

namespace opsel::dnn::cpu {
namespace {

// Each complex product waits long for the one before it. Two lines take turns at short stretches,
// so that the processor overlaps them.
template <class Kernels>
[[gnu::flatten]] void along_by_turns(const Tile& given, States states) {
  constexpr std::int64_t kTurn = 8;
  const Tile tile = given;
  std::int64_t line = 0;
  for (; line + 2 <= tile.lines; line += 2) {
    for (std::int64_t begin = 0; begin < tile.length; begin += kTurn) {
      const std::int64_t end = std::min(begin + kTurn, tile.length);
      Kernels::along_line(tile, states, line, begin, end);
      Kernels::along_line(tile, states, line + 1, begin, end);
    }
  }
  if (line < tile.lines) Kernels::along_line(tile, states, line, 0, tile.length);
}

// The same loop, on elements of type T where they lie.
template <class T>
FoldKernels complex_product_kernels(DType type) {
  using Kernels = Loop<Prod<std::complex<double>>, T, true>;
  FoldKernels kernels = loop_scan_kernels(Fold::kProduct, type);
  kernels.type = type;
  kernels.along = along_by_turns<Kernels>;
  kernels.across = Kernels::across;
  return kernels;
}

class PortableScan final : public LineScanAlgorithm {
 public:
  PortableScan() : LineScanAlgorithm("portable", kReproducible) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }

 private:
  FoldKernels kernels(const Scan& scan, Isa /*isa*/) const override {
    const DType out = scan.dtype(kFoldOut);
    if (scan.fold != Fold::kProduct || !is_complex(out)) return loop_scan_kernels(scan.fold, out);
    return scan.dtype(kFoldX) == DType::kC64 && out == DType::kC64
               ? complex_product_kernels<std::complex<float>>(DType::kC64)
               : complex_product_kernels<std::complex<double>>(DType::kC128);
  }
  Direction direction(const Scan& scan) const override { return natural_direction(scan); }
};

}  // namespace

const Algorithm& portable_scan() {
  static const PortableScan algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
