#include "dnn/cpu/scan/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

const Algorithm& row_scan();
const Algorithm& column_scan();
const Algorithm& blocked_scan();
const Algorithm& portable_scan();

std::vector<const Algorithm*> scan_algorithms() {
  return {&row_scan(),     &column_scan(), &blocked_scan(), &portable_scan(),
          &bf16_via_f32(), &f16_via_f32(), &dense_copy(),   &reference()};
}

}  // namespace opsel::dnn::cpu
