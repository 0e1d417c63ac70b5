// Vectors along each line. Lines that are not contiguous are gathered first, so that the order of
// operations follows the line's length alone.
#include "dnn/cpu/reduce/reduce_plan.h"

namespace opsel::dnn::cpu {
namespace {

class RowReduce final : public ReduceAlgorithm {
 public:
  RowReduce() : ReduceAlgorithm("rows", kReproducible) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }

  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    const Reduction reduction(problem);
    const FoldKernels kernels = kernels_for(reduction, machine.isa);
    const Layout line = line_as_read(reduction, kernels);
    // Each run costs a call, which many lines share. Staging gathers the runs anyway.
    const std::int64_t long_run = inner_size(reduction.lines) >= 8 ? 16 : 400;
    const bool suits_runs = line.rank() > 1 && line.shape[-1] >= long_run &&
                            line.strides[-1] == 1 && line.dtype == kernels.type;
    return best_direction(reduction, machine.isa) == Direction::kAlong && !suits_runs;
  }

 private:
  ReduceMethod method(const Reduction& reduction, Isa isa) const override {
    return {kernels_for(reduction, isa), Direction::kAlong, parts_along(reduction),
            Folder::Runs::kGathered};
  }
};

}  // namespace

const Algorithm& row_reduce() {
  static const RowReduce algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
