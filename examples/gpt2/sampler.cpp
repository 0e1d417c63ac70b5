#include "sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <stdexcept>

namespace gpt2 {

std::int64_t Sampler::draw(std::span<const float> logits) {
  const float top = reduce("amax", logits);
  if (!std::isfinite(top)) throw std::runtime_error("the logits are not finite");
  if (settings_.temperature == 0) return std::ranges::find(logits, top) - logits.begin();
  rank_candidates(logits, top);

  // Padded to a power of two, so that few shapes are planned and tuned.
  sums_.assign(std::bit_ceil(candidates_.size()), 0);
  std::ranges::transform(candidates_, sums_.begin(), &Candidate::probability);
  context_.run("cumsum",
               {{"x", OPSEL_F32, {std::ssize(sums_)}, sums_.data()},
                {"out", OPSEL_F32, {std::ssize(sums_)}, sums_.data()}},
               {{"dim", 0}});

  const auto first = sums_.begin();
  const auto last = std::lower_bound(first, first + std::ssize(candidates_) - 1, settings_.top_p);
  const float point = std::uniform_real_distribution<float>(0, *last)(random_);
  return candidates_[std::upper_bound(first, last, point) - first].token;
}

float Sampler::reduce(const char* op, std::span<const float> values) const {
  float result = 0;
  context_.run(
      op, {{"x", OPSEL_F32, {std::ssize(values)}, values.data()}, {"out", OPSEL_F32, {}, &result}});
  return result;
}

void Sampler::rank_candidates(std::span<const float> logits, float top) {
  scaled_.resize(logits.size());
  std::ranges::transform(logits, scaled_.begin(),
                         [&](float logit) { return (logit - top) / settings_.temperature; });
  const float log_total = reduce("logsumexp", scaled_);
  // Sorting every token would cost as much as the model, so take bands of them until enough are in.
  constexpr int kBand = 3;
  constexpr int kUnderflow = 104;
  candidates_.clear();
  float taken = 0;
  for (int depth = 0; depth < kUnderflow && taken < settings_.top_p; depth += kBand) {
    const auto upper = static_cast<float>(-depth);
    for (std::int32_t token = 0; token < std::ssize(scaled_); ++token) {
      if (scaled_[token] <= upper - kBand || scaled_[token] > upper) continue;
      candidates_.push_back({std::exp(scaled_[token] - log_total), token});
      taken += candidates_.back().probability;
    }
  }
  std::ranges::sort(candidates_, std::greater(), &Candidate::probability);
}

}  // namespace gpt2
