#include "dnn/cpu/scan/scan_kernels.h"

#include <cstdlib>

namespace opsel::dnn::cpu {
namespace {

// What the kernels read and write.
DType kernel_type(const Scan& scan) {
  const DType x = scan.dtype(kFoldX);
  const DType out = scan.dtype(kFoldOut);
  if (is_single_precision(scan.fold, x, out)) {
    return x == out && scan.fold != Fold::kLogSumExp ? x : DType::kF32;
  }
  const bool has_own = (x == DType::kC64 && scan.fold != Fold::kLogSumExp) ||
                       (x == DType::kI32 && !is_extremum(scan.fold));
  return has_own && out == x ? x : exact_type(out);
}

Rows rows_of(const Scan& scan) {
  const bool is_cached = scan.count() * scan.length <= kCachedBytes / 8;
  return std::abs(scan.steps[kFoldOut]) <= (is_cached ? 1000 : 128) ? Rows::kClose
                                                                    : Rows::kFarApart;
}

double nanoseconds(Fold fold, DType type) {
  if (is_complex(type)) return fold == Fold::kSum ? 0.5 : 1.2;
  if (fold == Fold::kLogSumExp) return type == DType::kF64 ? 1.5 : 0.4;
  return fold == Fold::kSum && is_f32_or_half(type) ? 0.07 : 0.15;
}

}  // namespace

ScanKernels kernels_for(const Scan& scan, Isa isa) {
  const DType type = kernel_type(scan);
  FoldKernels kernels = loop_scan_kernels(scan.fold, type);
  if (is_complex(type) && scan.fold == Fold::kLogSumExp) {
    return {kernels, loop_reduce_kernels(scan.fold, type)};
  }
  const AcrossKernel across = across_kernel(isa, scan.fold, type, rows_of(scan));
  kernels.type = type;
  // The loop overlaps short lines well, and a tree gains least in f64.
  const bool is_cheap = scan.fold == Fold::kSum || scan.fold == Fold::kProduct;
  if (type != DType::kF64 || !is_cheap || scan.length > 20)
    kernels.along = along_kernel(isa, scan.fold, type);
  kernels.across = across.kernel;
  kernels.lanes = across.lanes;
  kernels.nanoseconds = nanoseconds(scan.fold, type);
  // An extremum's kernels write nothing to a tile that has no output.
  if (is_extremum(scan.fold)) return {kernels, kernels};
  kernels.block = kFoldBlock;
  const FoldKernels totals = reduce_kernels(isa, scan.fold, type, type);
  // A state may then be continued by either, though it may not be the loop's.
  kernels.states.reset = totals.states.reset;
  return {kernels, totals};
}

}  // namespace opsel::dnn::cpu
