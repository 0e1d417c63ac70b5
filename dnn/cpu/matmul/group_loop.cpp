#include "dnn/adapters/group_loop.h"

namespace opsel::dnn::cpu {

const Algorithm& group_loop() {
  // Many small children cannot beat one parallel region.
  static const GroupLoop algorithm({"matmul_loop", "1", OPSEL_CAPTURE_SAFE},
                                   {.most_groups = 4, .too_many = "it is for at most 4 groups"});
  return algorithm;
}

}  // namespace opsel::dnn::cpu
