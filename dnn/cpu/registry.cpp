#include <algorithm>
#include <vector>

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/matmul/algorithms.h"
#include "dnn/cpu/pooling/algorithms.h"
#include "dnn/cpu/reduce/algorithms.h"
#include "dnn/cpu/reference.h"
#include "dnn/cpu/scan/algorithms.h"
#include "dnn/ops/matmul/grouped.h"
#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/matmul/segment.h"
#include "dnn/ops/pooling/pooling.h"
#include "dnn/ops/reduce/reduce.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {
namespace {

// Every operator has the adapters and the reference. They come last, unless its list places them.
std::vector<Registry::Row> with_generic_algorithms(std::vector<Registry::Row> rows) {
  for (auto& [op, algorithms] : rows) {
    for (const Algorithm* generic :
         {&dense_copy(), &bf16_via_f32(), &f16_via_f32(), &reference()}) {
      if (std::ranges::count(algorithms, generic) == 0) algorithms.push_back(generic);
    }
  }
  return rows;
}

}  // namespace

const Registry& registry() {
  static const Registry table(with_generic_algorithms({
      {&matmul_operator(), matmul_algorithms()},
      {&max_pool_operator(), pooling_algorithms()},
      {&avg_pool_operator(), pooling_algorithms()},
      {&adaptive_max_pool_operator(), pooling_algorithms()},
      {&adaptive_avg_pool_operator(), pooling_algorithms()},
      {&max_pool_backward_operator(), max_pool_backward_algorithms()},
      {&avg_pool_backward_operator(), avg_pool_backward_algorithms()},
      {&adaptive_avg_pool_backward_operator(), avg_pool_backward_algorithms()},
      {&segment_matmul_operator(), segment_matmul_algorithms()},
      {&segment_matmul_weight_grad_operator(), segment_gradient_algorithms()},
      {&grouped_matmul_operator(), grouped_matmul_algorithms()},
      {&scan_operator(Fold::kSum), scan_algorithms()},
      {&scan_operator(Fold::kProduct), scan_algorithms()},
      {&scan_operator(Fold::kLogSumExp), scan_algorithms()},
      {&scan_operator(Fold::kMax), scan_algorithms()},
      {&scan_operator(Fold::kMin), scan_algorithms()},
      {&reduce_operator(Fold::kSum), reduce_algorithms()},
      {&mean_operator(), reduce_algorithms()},
      {&reduce_operator(Fold::kProduct), reduce_algorithms()},
      {&reduce_operator(Fold::kLogSumExp), reduce_algorithms()},
      {&reduce_operator(Fold::kMax), reduce_algorithms()},
      {&reduce_operator(Fold::kMin), reduce_algorithms()},
  }));
  return table;
}

}  // namespace opsel::dnn::cpu
