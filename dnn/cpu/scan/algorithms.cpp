#include "dnn/cpu/scan/algorithms.h"

namespace opsel::dnn::cpu {

const Algorithm& row_scan();
const Algorithm& column_scan();
const Algorithm& blocked_scan();

std::vector<const Algorithm*> scan_algorithms() {
  return {&row_scan(), &column_scan(), &blocked_scan()};
}

}  // namespace opsel::dnn::cpu
