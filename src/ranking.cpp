#include "src/ranking.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace opsel::runtime {
namespace {

// Less than this is not worth a pick that differs from one tuning to the next.
constexpr double kLeastGain = 0.015;

bool clearly_beats(const cache::Candidate& rival, const cache::Candidate& holder) {
  const double noise = 2 * std::hypot(rival.spread, holder.spread);
  return rival.seconds * (1 + std::max(noise, kLeastGain)) < holder.seconds;
}

}  // namespace

void rank(std::vector<cache::Candidate>& candidates, std::span<const Incumbent> incumbents) {
  std::ranges::stable_sort(candidates, {}, [](const cache::Candidate& candidate) {
    return std::pair(!candidate.failure.empty(), candidate.seconds);
  });
  for (const Incumbent& incumbent : std::views::reverse(incumbents)) {
    const auto holder = std::ranges::find(candidates, incumbent.choice, &cache::Candidate::choice);
    if (holder == candidates.end() || !holder->failure.empty()) continue;
    const auto beats = [&](const cache::Candidate& rival) {
      return clearly_beats(rival, *holder) && rival.seconds < incumbent.bar;
    };
    std::rotate(std::stable_partition(candidates.begin(), holder, beats), holder, holder + 1);
  }
}

}  // namespace opsel::runtime
