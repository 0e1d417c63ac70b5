#include "dnn/adapters/adapters.h"
#include "dnn/adapters/staging.h"

namespace opsel::dnn {
namespace {

class DenseCopy final : public StagingAlgorithm {
 public:
  DenseCopy() : StagingAlgorithm("dense_copy") {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return stages_anything(problem) ? kAvailable : "no operand has awkward strides";
  }

 private:
  Layout staged_layout(const Problem& problem, int operand) const override {
    const Layout& given = problem.operands[operand].layout;
    return problem.op->is_awkward(problem, operand) ? Layout::dense(given.dtype, given.shape)
                                                    : given;
  }
};

}  // namespace

const Algorithm& dense_copy() {
  static const DenseCopy algorithm;
  return algorithm;
}

}  // namespace opsel::dnn
