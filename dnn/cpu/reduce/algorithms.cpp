#include "dnn/cpu/reduce/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

const Algorithm& row_reduce();
const Algorithm& run_reduce();
const Algorithm& column_reduce();
const Algorithm& portable_reduce();

std::vector<const Algorithm*> reduce_algorithms() {
  return {&row_reduce(),   &run_reduce(),  &column_reduce(), &portable_reduce(),
          &bf16_via_f32(), &f16_via_f32(), &dense_copy(),    &reference()};
}

}  // namespace opsel::dnn::cpu
