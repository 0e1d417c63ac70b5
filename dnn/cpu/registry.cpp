#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/matmul/algorithms.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cpu {

const Registry& registry() {
  static const Registry table({
      {&matmul_operator(), matmul_algorithms()},
  });
  return table;
}

}  // namespace opsel::dnn::cpu
