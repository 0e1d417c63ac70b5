#include "dnn/cpu/fold/kernels.h"
#include "dnn/cpu/fold/loop.h"

namespace opsel::dnn::cpu {
namespace {

template <template <class, bool> class Extreme, bool kIsScan>
FoldKernels loop_kernels(Fold fold, DType out) {
  const DType type = exact_type(out);
  return visit_combiner<Extreme>(fold, type, [&]<class C>() -> FoldKernels {
    using Kernels = Loop<C, typename C::Value, kIsScan>;
    return {type,
            type,
            StatesOf<C>::kFunctions,
            Kernels::along,
            Kernels::across,
            /*may_reorder=*/false,
            fold == Fold::kLogSumExp ? 20 : 0.7};
  });
}

}  // namespace

FoldKernels loop_reduce_kernels(Fold fold, DType out) {
  return loop_kernels<Extremum, false>(fold, out);
}

FoldKernels loop_scan_kernels(Fold fold, DType out) {
  return loop_kernels<IndexedExtremum, true>(fold, out);
}

}  // namespace opsel::dnn::cpu
