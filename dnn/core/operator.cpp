#include "dnn/core/operator.h"

namespace opsel::dnn {

bool Operator::is_awkward(const Problem& problem, int operand) const {
  const Layout& layout = problem.operands[operand].layout;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (layout.strides[dim] == 1 && layout.shape[dim] > 1) return false;
  }
  return layout.elements() > 1;
}

void Operator::fill(const Problem& problem, int operand, void* data, Random& random) const {
  const Layout& layout = problem.operands[operand].layout;
  if (layout.dtype == DType::kBool) {
    fill_uniform(layout, data, 0, 1, random);
  } else if (is_integer(layout.dtype)) {
    fill_uniform(layout, data, -128, 127, random);
  } else {
    fill_uniform(layout, data, -1, 1, random);
  }
}

}  // namespace opsel::dnn
