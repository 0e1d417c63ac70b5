#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "opsel/opsel.hpp"

namespace gpt2 {

// Draws from the fewest most likely tokens whose probabilities add up to `top_p`.
class Sampler {
 public:
  struct Settings {
    float temperature = 1;  // 0 always takes the most likely token.
    float top_p = 0.9F;
    std::uint64_t seed = 0;
  };

  Sampler(opsel::Context context, const Settings& settings)
      : context_(std::move(context)), settings_(settings), random_(settings.seed) {}

  std::int64_t draw(std::span<const float> logits);

 private:
  struct Candidate {
    float probability;
    std::int32_t token;
  };

  float reduce(const char* op, std::span<const float> values) const;
  void rank_candidates(std::span<const float> logits, float top);

  opsel::Context context_;
  Settings settings_;
  std::mt19937_64 random_;
  std::vector<float> scaled_;
  std::vector<Candidate> candidates_;
  std::vector<float> sums_;
};

}  // namespace gpt2
