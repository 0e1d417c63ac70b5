#include "dnn/cpu/reduce/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

std::vector<const Algorithm*> reduce_algorithms() {
  return {&bf16_via_f32(), &f16_via_f32(), &dense_copy(), &reference()};
}

}  // namespace opsel::dnn::cpu
