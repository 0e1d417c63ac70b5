#include "src/field.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "dnn/cpu/resources.h"

namespace opsel::runtime {

cache::Candidate describe(const Planned& planned) {
  return {.choice = planned.choice.text(),
          .revisions = planned.revisions,
          .packed_format = planned.packed_format,
          .failure = {},
          .workspace = static_cast<std::uint64_t>(planned.workspace),
          .traits = planned.traits};
}

bool is_too_slow_to_run(const Planned& planned, const dnn::Problem& problem) {
  constexpr double kMostNaiveOperations = 2e7;
  return is_naive(planned) && problem.op->operations(problem) > kMostNaiveOperations;
}

Field::Entrant& Field::enter(Planned planned) {
  cache::Candidate result = describe(planned);
  Executable executable(context_, problem_, problem_, std::move(planned));
  const Trial::Outcome outcome = trial_.check(executable);
  result.failure = outcome.failure;
  // A first call meets cold code, and any one call may be interrupted.
  constexpr double kLongestInterruption = 0.03;
  double seconds = outcome.seconds;
  if (outcome.failure.empty() && seconds < kLongestInterruption) {
    seconds = std::min(seconds, trial_.seconds_per_call(executable, 1));
  }
  return entrants_.emplace_back(std::move(executable), std::move(result), Race::Entry{seconds});
}

bool Field::race(const Race::Rules& rules) {
  std::vector<Race::Entry> entries;
  for (Entrant& entrant : entrants_) {
    if (!entrant.result.failure.empty()) continue;
    racing_.push_back(&entrant);
    entries.push_back(entrant.entry);
  }
  Race race(*this, rules);
  for (std::size_t i = 0; const Race::Result& result : race.run(entries)) {
    Entrant& entrant = *racing_[i++];
    entrant.result.seconds = result.seconds;
    entrant.result.spread = result.noise;
    entrant.fastest = result.fastest;
  }
  return race.was_crowded();
}

double Field::seconds_per_call(int candidate, std::int64_t calls) {
  return trial_.seconds_per_call(racing_[candidate]->executable, calls);
}

double Field::now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double Field::seconds_waited() { return dnn::cpu::seconds_waited_for_cores(); }

}  // namespace opsel::runtime
