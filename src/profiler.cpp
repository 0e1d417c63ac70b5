#include "src/profiler.h"

#include <algorithm>
#include <utility>

#include "src/heuristic.h"
#include "src/trial.h"

namespace opsel::runtime {
namespace {

constexpr double kDefaultSeconds = 0.01;
constexpr double kCheckedOperations = 1e6;
constexpr int kRounds = 9;

}  // namespace

cache::Candidate describe(const Planned& planned) {
  return {.choice = planned.choice.text(),
          .revisions = planned.revisions,
          .packed_format = planned.packed_format,
          .failure = {},
          .workspace = static_cast<std::uint64_t>(planned.workspace),
          .traits = planned.traits};
}

std::vector<cache::Candidate> race(const Context& context, const dnn::Problem& problem,
                                   std::span<const Executable> candidates, const Timing& timing) {
  Trial trial(context, problem, kCheckedOperations, timing.cold);
  const double round_seconds = (timing.seconds > 0 ? timing.seconds : kDefaultSeconds) / kRounds;
  std::vector<cache::Candidate> results;
  for (const Executable& candidate : candidates) {
    results.push_back(describe(candidate.planned()));
    results.back().failure = trial.check(candidate);
  }
  std::vector<std::vector<double>> samples(candidates.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!results[i].failure.empty()) continue;
      // The first call brings this candidate's weights back into the cache.
      const double warm_up = trial.seconds_per_call(candidates[i], 1);
      const double estimate = round == 0 ? warm_up : samples[i].back();
      const auto calls = static_cast<std::int64_t>(std::clamp(round_seconds / estimate, 1.0, 1e6));
      samples[i].push_back(trial.seconds_per_call(candidates[i], calls));
    }
  }
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (samples[i].empty()) continue;
    std::ranges::sort(samples[i]);
    results[i].seconds = samples[i][kRounds / 2];
    results[i].spread =
        (samples[i][kRounds * 3 / 4] - samples[i][kRounds / 4]) / results[i].seconds;
  }
  return results;
}

cache::Record profile(Context& context, const dnn::Problem& problem, const Timing& timing) {
  const Planned heuristic = plan_by_heuristic(context, problem, {OPSEL_STRATEGY_HEURISTIC});
  std::vector<Executable> candidates;
  for (Planned& planned :
       plan_all(context, problem, {.strategy = OPSEL_STRATEGY_PROFILE, .timing = timing})) {
    // A naive plan never wins, and may take minutes.
    const bool is_naive = (planned.traits & OPSEL_NAIVE) != 0;
    if (planned.refusal.empty() && (!is_naive || planned.choice.matches(heuristic.choice))) {
      candidates.emplace_back(context, problem, problem, std::move(planned));
    }
  }
  cache::Record record{context.device().key(), problem.text(), heuristic.choice.text(),
                       race(context, problem, candidates, timing)};
  std::ranges::stable_sort(record.candidates, {}, [](const cache::Candidate& candidate) {
    return std::pair(!candidate.failure.empty(), candidate.seconds);
  });
  return record;
}

}  // namespace opsel::runtime
