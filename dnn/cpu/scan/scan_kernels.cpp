#include "dnn/cpu/scan/scan_kernels.h"

namespace opsel::dnn::cpu {
namespace {

// What the kernels read and write.
DType kernel_type(const Scan& scan) {
  const DType x = scan.dtype(kFoldX);
  const DType out = scan.dtype(kFoldOut);
  if (is_f32_or_half(x) && is_f32_or_half(out)) {
    return x == out && scan.fold != Fold::kLogSumExp ? x : DType::kF32;
  }
  const bool has_own = x == DType::kC64 || (x == DType::kI32 && !is_extremum(scan.fold));
  return has_own && out == x ? x : exact_type(out);
}

double nanoseconds(Fold fold, DType type) {
  if (is_complex(type)) return 0.5;
  if (fold == Fold::kLogSumExp) return type == DType::kF64 ? 1.5 : 0.4;
  return fold == Fold::kSum && is_f32_or_half(type) ? 0.06 : 0.12;
}

}  // namespace

std::optional<ScanKernels> vector_kernels(const Scan& scan, Isa isa) {
  const DType type = kernel_type(scan);
  if (is_complex(type) && scan.fold == Fold::kLogSumExp) return std::nullopt;
  FoldKernels kernels = loop_scan_kernels(scan.fold, type);
  const AcrossKernel across = across_kernel(isa, scan.fold, type);
  kernels.type = type;
  kernels.along = along_kernel(isa, scan.fold, type);
  kernels.across = across.kernel;
  kernels.lanes = across.lanes;
  kernels.freedom = FoldKernels::Freedom::kCut;
  kernels.nanoseconds = nanoseconds(scan.fold, type);
  // An extremum's kernels write nothing to a tile that has no output.
  if (is_extremum(scan.fold)) return ScanKernels{kernels, kernels};
  const FoldKernels totals = *vector_reduce_kernels(isa, scan.fold, type, type);
  // A state may then be continued by either, though it may not be the loop's.
  kernels.states.reset = totals.states.reset;
  return ScanKernels{kernels, totals};
}

}  // namespace opsel::dnn::cpu
