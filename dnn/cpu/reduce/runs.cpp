// Vectors along each contiguous run of a line of several dimensions, as in a batch norm's means.
#include "dnn/cpu/reduce/reduce_plan.h"

namespace opsel::dnn::cpu {
namespace {

class RunReduce final : public ReduceAlgorithm {
 public:
  RunReduce() : ReduceAlgorithm("runs", OPSEL_DETERMINISTIC) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    const Reduction reduction(problem);
    const Layout line = line_as_read(reduction, kernels_for(reduction, machine.isa));
    if (line.rank() == 1) return "the reduced dimensions merge into one";
    return line.strides[-1] == 1 ? kAvailable : "no reduced dimension is contiguous";
  }
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    const Reduction reduction(problem);
    return best_direction(reduction, machine.isa) == Direction::kAlong;
  }

 private:
  ReduceMethod method(const Reduction& reduction, Isa isa) const override {
    return {kernels_for(reduction, isa), Direction::kAlong, parts_along(reduction)};
  }
};

}  // namespace

const Algorithm& run_reduce() {
  static const RunReduce algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
