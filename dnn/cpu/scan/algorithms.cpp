#include "dnn/cpu/scan/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

std::vector<const Algorithm*> scan_algorithms() {
  return {&bf16_via_f32(), &f16_via_f32(), &dense_copy(), &reference()};
}

}  // namespace opsel::dnn::cpu
