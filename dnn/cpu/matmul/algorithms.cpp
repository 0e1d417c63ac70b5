#include "dnn/cpu/matmul/algorithms.h"

#include "dnn/adapters/adapters.h"

namespace opsel::dnn::cpu {

const Algorithm& shuffle_matmul();
const Algorithm& tiny_matmul();
const Algorithm& dot_split_matmul();
const Algorithm& dot_matmul();
const Algorithm& packed_split_matmul();
const Algorithm& packed_matmul();
const Algorithm& packed_transposed_matmul();
const Algorithm& onednn_matmul();
const Algorithm& dot_segment_matmul();
const Algorithm& packed_segment_matmul();
const Algorithm& segment_loop();
const Algorithm& group_loop();
const Algorithm& dot_grouped_matmul();
const Algorithm& packed_grouped_matmul();

std::vector<const Algorithm*> matmul_algorithms() {
  return {
#if OPSEL_WITH_ONEDNN
      &onednn_matmul(),
#endif
      &packed_transposed_matmul(),
      &shuffle_matmul(),
      &tiny_matmul(),
      &dot_split_matmul(),
      &dot_matmul(),
      &packed_split_matmul(),
      &packed_matmul(),
  };
}

std::vector<const Algorithm*> segment_matmul_algorithms() {
  return {&dot_segment_matmul(), &packed_segment_matmul(), &dense_copy(), &segment_loop()};
}

std::vector<const Algorithm*> segment_gradient_algorithms() {
  return {&dot_segment_matmul(), &packed_segment_matmul()};
}

std::vector<const Algorithm*> grouped_matmul_algorithms() {
  return {&dot_grouped_matmul(), &packed_grouped_matmul(), &dense_copy(), &group_loop()};
}

}  // namespace opsel::dnn::cpu
