#pragma once

#include <vector>

#include "dnn/cuda/gpu_algorithm.h"

namespace opsel::dnn::cuda {

// Every algorithm for one GPU, listed under the loader's own operators.
class Algorithms {
 public:
  Algorithms(const Gpu& gpu, const Registry& operators);
  const Registry& registry() const { return registry_; }

 private:
  std::vector<Registry::Row> make_rows(const Gpu& gpu, const Registry& operators);

  std::vector<AlgorithmPtr> owned_;
  Registry registry_;
};

}  // namespace opsel::dnn::cuda
