#include "src/race.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "src/samples.h"

namespace opsel::runtime {
namespace {

// What a call this long finds in the caches no longer matters.
constexpr double kLongCallSeconds = 2e-3;
// The kernel books a wait only once it is over, which takes a few of its time slices.
constexpr double kHeatSeconds = 12e-3;
constexpr double kMostWaitingShare = 0.15;
constexpr int kEnoughRounds = 5;
constexpr int kMostRounds = 101;
// No noise explains being this many times behind.
constexpr double kHopelessRatio = 3;
// How far behind the leader a candidate may be and go on. It narrows with each round.
constexpr double kFirstRoundTolerance = 0.6;

}  // namespace

std::vector<Race::Result> Race::run(const std::vector<Entry>& entries) {
  for (const Entry& entry : entries) runners_.push_back({entry});
  if (runners_.empty()) return {};
  drop_losers();
  const double start = track_.now();
  double wasted = 0;
  while (!is_over(track_.now() - start - wasted)) {
    const std::vector<Runner> before = runners_;
    const int rounds_before = rounds_;
    const double heat_start = track_.now();
    if (run_heat() || was_crowded_) continue;
    // A passing disturbance is waited out. After that, the results so far have to do.
    wasted += track_.now() - heat_start;
    const bool is_patience_over = wasted > rules_.seconds;
    was_crowded_ = is_patience_over && rounds_before < kEnoughRounds;
    if (was_crowded_) continue;
    runners_ = before;
    rounds_ = rounds_before;
    if (is_patience_over) break;
  }
  return results();
}

// Whether it was undisturbed.
bool Race::run_heat() {
  const double waited = track_.seconds_waited();
  const double start = track_.now();
  do {
    run_round();
    drop_losers();
  } while (track_.now() - start < std::min(kHeatSeconds, rules_.seconds));
  return track_.seconds_waited() - waited < kMostWaitingShare * (track_.now() - start);
}

void Race::run_round() {
  const int count = static_cast<int>(runners_.size());
  for (int step = 0; step < count; ++step) {
    // Back and forth, so that nobody always follows the same rival.
    const int index = rounds_ % 2 == 0 ? step : count - 1 - step;
    Runner& runner = runners_[index];
    if (!runner.is_running) continue;
    double estimate = runner.samples.empty() ? runner.entry.first_seconds : runner.samples.back();
    if (estimate < kLongCallSeconds) {
      // This call brings the candidate's weights back into the caches, and wakes its threads.
      estimate = std::min(estimate, track_.seconds_per_call(index, 1));
    }
    const auto calls =
        static_cast<std::int64_t>(std::clamp(rules_.sample_seconds / estimate, 1.0, 1e5));
    runner.samples.push_back(track_.seconds_per_call(index, calls));
  }
  ++rounds_;
}

void Race::drop_losers() {
  if (!rules_.drops_losers) return;
  double leader = std::numeric_limits<double>::infinity();
  double eligible_leader = leader;
  for (const Runner& runner : runners_) {
    if (!runner.is_running) continue;
    const double seconds = rounds_ == 0 ? runner.entry.first_seconds : median_of(runner.samples);
    leader = std::min(leader, seconds);
    if (runner.entry.is_eligible) eligible_leader = std::min(eligible_leader, seconds);
  }
  for (Runner& runner : runners_) {
    if (!runner.is_running) continue;
    runner.is_running = has_a_chance(runner, runner.entry.is_eligible ? eligible_leader : leader);
  }
}

bool Race::has_a_chance(const Runner& runner, double rival) const {
  // A gain must hold for the whole race, since a machine may favour some candidates for a while.
  if (runner.entry.is_incumbent) {
    return rounds_ < kEnoughRounds || fastest_of(runner.samples) < kHopelessRatio * rival;
  }
  const double first = runner.entry.first_seconds;
  // A short first call is too rough to judge by, and costs little to repeat.
  if (rounds_ == 0) return first < std::max(kHopelessRatio * rival, rules_.sample_seconds * 4);
  const double reach = rival * (1 + kFirstRoundTolerance / rounds_);
  if (rounds_ == 1) return std::min(first, runner.samples.front()) <= reach;
  if (rounds_ < 2 * kEnoughRounds) return fastest_of(runner.samples) <= reach;
  return median_of(runner.samples) <= reach + 3 * noise_of(runner.samples) * rival;
}

bool Race::is_over(double elapsed) const {
  // Very slow problems get fewer rounds, not unbounded time.
  constexpr double kMostOverrun = 10;
  if (rounds_ < kEnoughRounds) return rounds_ >= 2 && elapsed > kMostOverrun * rules_.seconds;
  if (elapsed >= rules_.seconds) return true;
  if (!rules_.drops_losers) return false;
  return rounds_ >= kMostRounds || std::ranges::count(runners_, true, &Runner::is_running) == 1;
}

std::vector<Race::Result> Race::results() const {
  const std::span<const double> finisher =
      std::ranges::find(runners_, true, &Runner::is_running)->samples;
  std::vector<Result> all;
  for (const Runner& runner : runners_) {
    std::span<const double> samples = runner.samples;
    // One that dropped out is judged against a finisher in the rounds that both ran.
    const double drift =
        samples.empty() ? 1 : median_of(finisher) / median_of(finisher.first(samples.size()));
    if (samples.empty()) samples = {&runner.entry.first_seconds, 1};
    all.push_back({median_of(samples) * drift, noise_of(samples), fastest_of(samples)});
  }
  return all;
}

}  // namespace opsel::runtime
