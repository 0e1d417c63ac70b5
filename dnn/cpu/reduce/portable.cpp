// The defining loop for every type and layout, with the lines shared among threads.
#include "dnn/cpu/reduce/reduce_plan.h"

namespace opsel::dnn::cpu {
namespace {

class PortableReduce final : public ReduceAlgorithm {
 public:
  PortableReduce() : ReduceAlgorithm("portable", kReproducible) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }

 private:
  ReduceMethod method(const Reduction& reduction, Isa /*isa*/) const override {
    return {loop_reduce_kernels(reduction.fold, reduction.out.dtype),
            natural_direction(reduction.lines, reduction.line.strides[-1])};
  }
};

}  // namespace

const Algorithm& portable_reduce() {
  static const PortableReduce algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
