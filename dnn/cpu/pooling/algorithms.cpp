#include "dnn/cpu/pooling/algorithms.h"

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/pooling/pass.h"
#include "dnn/cpu/reference.h"

namespace opsel::dnn::cpu {

using namespace pooling;

const Algorithm& onednn_pooling();

std::vector<const Algorithm*> pooling_algorithms() {
  return {
      &whole_planes(),   &separable(),   &channels(),   &strips(),
      &rows(),           &transposed(),  &dense_copy(), &portable(),
#if OPSEL_WITH_ONEDNN
      &onednn_pooling(),
#endif
      &bf16_via_f32(),   &f16_via_f32(), &reference(),
  };
}

std::vector<const Algorithm*> max_pool_backward_algorithms() {
  return {&scatter(), &dense_copy(), &bf16_via_f32(), &f16_via_f32(), &reference()};
}

std::vector<const Algorithm*> avg_pool_backward_algorithms() {
  return {&channels(),     &transposed(),  &dense_copy(), &portable(),
          &bf16_via_f32(), &f16_via_f32(), &reference()};
}

}  // namespace opsel::dnn::cpu
