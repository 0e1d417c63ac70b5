#include "dnn/cpu/fold/kernels.h"
#include "dnn/cpu/fold/loop.h"

namespace opsel::dnn::cpu {
namespace {

template <template <class, bool> class Extreme, bool kIsScan>
FoldKernels loop_kernels(Fold fold, DType x, DType out) {
  const DType exact = exact_type(out);
  return visit_combiner<Extreme>(fold, exact, [&]<class C> {
    const auto over = [&]<class T>(DType type, T /*element*/) -> FoldKernels {
      using Kernels = Loop<C, T, kIsScan>;
      return {type,
              exact,
              StatesOf<C>::kFunctions,
              Kernels::along,
              Kernels::across,
              FoldKernels::Freedom::kNone,
              fold == Fold::kLogSumExp ? 10 : 0.7};
    };
    // Most c64 problems have no other kernels, so they are spared the conversions.
    if constexpr (kIsComplex<typename C::Value>) {
      if (x == DType::kC64 && out == x) return over(x, std::complex<float>());
    }
    return over(exact, typename C::Value());
  });
}

}  // namespace

FoldKernels loop_reduce_kernels(Fold fold, DType x, DType out) {
  return loop_kernels<Extremum, false>(fold, x, out);
}

FoldKernels loop_scan_kernels(Fold fold, DType x, DType out) {
  return loop_kernels<IndexedExtremum, true>(fold, x, out);
}

}  // namespace opsel::dnn::cpu
