// Vectors across neighbouring lines, for a reduction over outer dimensions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "dnn/cpu/reduce/reduce_plan.h"

namespace opsel::dnn::cpu {
namespace {

// Threads that share short rows read memory badly, so such rows are shared out whole.
std::int64_t parts_across(const Reduction& reduction) {
  const std::int64_t width = inner_size(reduction.lines);
  const std::int64_t panels = reduction.count() / width;
  const double rows_worth_a_merge = width < PanelStates::kLines ? 64 : 1024;
  const auto affordable = static_cast<std::int64_t>(
      std::sqrt(static_cast<double>(reduction.length()) / rows_worth_a_merge));
  const std::int64_t parts =
      std::min({affordable, reduction.length() * width / 16384, (panels == 1 ? 64 : 24 / panels)});
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(parts, 1)));
}

class ColumnReduce final : public ReduceAlgorithm {
 public:
  ColumnReduce() : ReduceAlgorithm("columns", OPSEL_DETERMINISTIC) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return Reduction(problem).count() == 1 ? "there is only one result" : kAvailable;
  }

 private:
  ReduceMethod method(const Reduction& reduction, Isa isa) const override {
    const FoldKernels kernels = reduce_kernels(isa, reduction.fold, reduction.line.dtype,
                                               reduction.out.dtype, Use::kUncutAcross);
    // A part of a product that holds a zero would have to be done again.
    return {kernels, Direction::kAcross, kernels.may_reorder ? parts_across(reduction) : 1};
  }
};

}  // namespace

const Algorithm& column_reduce() {
  static const ColumnReduce algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
