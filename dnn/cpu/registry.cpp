#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/matmul/algorithms.h"
#include "dnn/cpu/pooling/algorithms.h"
#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/pooling/pooling.h"
#include "dnn/ops/matmul/grouped.h"
#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cpu {

const Registry& registry() {
  static const Registry table({
      {&matmul_operator(), matmul_algorithms()},
      {&max_pool_operator(), max_pool_algorithms()},
      {&avg_pool_operator(), avg_pool_algorithms()},
      {&adaptive_max_pool_operator(), max_pool_algorithms()},
      {&adaptive_avg_pool_operator(), avg_pool_algorithms()},
      {&max_pool_backward_operator(), max_pool_backward_algorithms()},
      {&avg_pool_backward_operator(), avg_pool_backward_algorithms()},
      {&adaptive_avg_pool_backward_operator(), avg_pool_backward_algorithms()},
      {&segment_matmul_operator(), segment_matmul_algorithms()},
      {&segment_matmul_weight_grad_operator(), segment_matmul_algorithms()},
      {&grouped_matmul_operator(), grouped_matmul_algorithms()},
  });
  return table;
}

}  // namespace opsel::dnn::cpu
