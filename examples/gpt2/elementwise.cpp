#include "elementwise.h"

#include <algorithm>
#include <cmath>

namespace gpt2 {

void LayerNorm::apply(std::span<const float> x, float* out) const {
  const std::size_t width = scale.size();
  for (; !x.empty(); x = x.subspan(width), out += width) {
    float mean = 0;
    for (const float value : x.first(width)) mean += value;
    mean /= static_cast<float>(width);
    float squares = 0;
    for (const float value : x.first(width)) squares += (value - mean) * (value - mean);
    const float factor = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
    for (std::size_t i = 0; i < width; ++i) out[i] = (x[i] - mean) * factor * scale[i] + shift[i];
  }
}

void softmax(std::span<float> scores, std::size_t visible) {
  // The vector exp leaves its fast path for results that underflow.
  constexpr float kLeastExponent = -80;
  float top = scores[0];
  for (const float score : scores.first(visible)) top = std::max(top, score);
  float sum = 0;
  for (float& score : scores.first(visible)) {
    score = std::exp(std::max(score - top, kLeastExponent));
    sum += score;
  }
  for (float& score : scores.first(visible)) score /= sum;
  std::ranges::fill(scores.subspan(visible), 0.0F);
}

void add_to(std::span<float> x, const float* addend) {
  for (float& value : x) value += *addend++;
}

}  // namespace gpt2
