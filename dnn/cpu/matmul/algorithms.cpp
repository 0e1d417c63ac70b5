#include "dnn/cpu/matmul/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

const Algorithm& onednn_matmul();

std::vector<const Algorithm*> matmul_algorithms() {
  return {
#if OPSEL_WITH_ONEDNN
      &onednn_matmul(),
#endif
      &bf16_via_f32(),  &f16_via_f32(), &dense_copy(), &reference(),
  };
}

std::vector<const Algorithm*> segment_matmul_algorithms() {
  return {&bf16_via_f32(), &f16_via_f32(), &dense_copy(), &reference()};
}

std::vector<const Algorithm*> grouped_matmul_algorithms() {
  return {&bf16_via_f32(), &f16_via_f32(), &dense_copy(), &reference()};
}

}  // namespace opsel::dnn::cpu
