// The little arithmetic that is the engine's own. Values must be finite.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace gpt2 {

struct LayerNorm {
  // For each row of `x`.
  void apply(std::span<const float> x, float* out) const;

  std::vector<float> scale;
  std::vector<float> shift;
  float epsilon;
};

// Over the first `visible` scores. The rest become 0.
void softmax(std::span<float> scores, std::size_t visible);

void add_to(std::span<float> x, const float* addend);

}  // namespace gpt2
