#include "dnn/cpu/reduce/algorithms.h"

namespace opsel::dnn::cpu {

const Algorithm& row_reduce();
const Algorithm& run_reduce();
const Algorithm& column_reduce();

std::vector<const Algorithm*> reduce_algorithms() {
  return {&row_reduce(), &run_reduce(), &column_reduce()};
}

}  // namespace opsel::dnn::cpu
