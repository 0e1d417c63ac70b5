#include "dnn/cpu/pooling/algorithms.h"

#include <array>

#include "dnn/adapters/adapters.h"
#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu {

std::span<const pooling::PassAlgorithm* const> pooling::passes_for(bool is_max, bool is_backward) {
  static const std::array kForward = {&whole_planes(), &separable(),  &channels(),
                                      &shifts(),       &strips(),     &rows(),
                                      &long_windows(), &transposed(), &portable()};
  static const std::array kAverageBackward = {&channels(), &strips(), &transposed(), &portable()};
  static const std::array kMaxBackward = {&scatter(), &gather()};
  if (!is_backward) return kForward;
  if (is_max) return kMaxBackward;
  return kAverageBackward;
}

namespace {

// Before `portable`, which is the last.
std::vector<const Algorithm*> with_dense_copy(
    std::span<const pooling::PassAlgorithm* const> passes) {
  std::vector<const Algorithm*> algorithms(passes.begin(), passes.end());
  algorithms.insert(algorithms.end() - 1, &dense_copy());
  return algorithms;
}

}  // namespace

const Algorithm& onednn_pooling();

std::vector<const Algorithm*> pooling_algorithms() {
  std::vector algorithms =
      with_dense_copy(pooling::passes_for(/*is_max=*/false, /*is_backward=*/false));
#if OPSEL_WITH_ONEDNN
  algorithms.push_back(&onednn_pooling());
#endif
  return algorithms;
}

std::vector<const Algorithm*> max_pool_backward_algorithms() {
  const auto passes = pooling::passes_for(/*is_max=*/true, /*is_backward=*/true);
  return {passes.begin(), passes.end()};
}

std::vector<const Algorithm*> avg_pool_backward_algorithms() {
  return with_dense_copy(pooling::passes_for(/*is_max=*/false, /*is_backward=*/true));
}

}  // namespace opsel::dnn::cpu
