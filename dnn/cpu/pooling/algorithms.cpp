#include "dnn/cpu/pooling/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu {

using namespace pooling;

const Algorithm& onednn_pooling();

std::vector<const Algorithm*> pooling_algorithms() {
  return {
      &whole_planes(),   &separable(),  &channels(),   &strips(),
      &rows(),           &transposed(), &dense_copy(), &portable(),
#if OPSEL_WITH_ONEDNN
      &onednn_pooling(),
#endif
  };
}

std::vector<const Algorithm*> max_pool_backward_algorithms() { return {&scatter()}; }

std::vector<const Algorithm*> avg_pool_backward_algorithms() {
  return {&channels(), &transposed(), &dense_copy(), &portable()};
}

}  // namespace opsel::dnn::cpu
