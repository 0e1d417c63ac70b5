#include "src/race.h"

#include <algorithm>
#include <cmath>
#include <utility>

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
// How far behind the leader a candidate may be and go on. It is divided by the rounds run.
constexpr double kTolerance = 0.6;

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
  std::vector<Result> results;
  results.reserve(runners_.size());
  for (const Runner& runner : runners_) {
    results.push_back({seconds_of(runner), noise_of(runner.times()), fastest_of(runner.times())});
  }
  return results;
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
    if (!runner.is_running()) continue;
    double estimate = runner.times().back();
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
  using Leader = std::pair<double, std::size_t>;  // A median, and whose it is.
  Leader overall{INFINITY, 0};
  Leader eligible = overall;
  for (std::size_t i = 0; i < runners_.size(); ++i) {
    if (!runners_[i].is_running()) continue;
    const Leader standing{median_of(runners_[i].times()), i};
    overall = std::min(overall, standing);
    if (runners_[i].entry.is_eligible) eligible = std::min(eligible, standing);
  }
  for (Runner& runner : runners_) {
    const auto [seconds, leader] = runner.entry.is_eligible ? eligible : overall;
    if (!runner.is_running() || &runner == &runners_[leader] || has_a_chance(runner, seconds))
      continue;
    runner.beaten_by = leader;
    runner.behind = median_of(runner.times()) / seconds;
  }
}

bool Race::has_a_chance(const Runner& runner, double rival) const {
  // A gain must hold for the whole race, since a machine may favour some candidates for a while.
  if (runner.entry.is_incumbent) {
    return rounds_ < kEnoughRounds || fastest_of(runner.samples) < kHopelessRatio * rival;
  }
  // A short first call is too rough to judge by, and in the first round the caches still settle.
  const double first = runner.entry.first_seconds;
  if (rounds_ == 0 && first < 4 * rules_.sample_seconds) return true;
  if (rounds_ < 2) return std::min(first, runner.times().back()) < kHopelessRatio * rival;
  const double reach = rival * (1 + kTolerance / rounds_);
  if (rounds_ < 2 * kEnoughRounds) return fastest_of(runner.samples) <= reach;
  return median_of(runner.samples) <= reach + 3 * noise_of(runner.samples) * rival;
}

bool Race::is_over(double elapsed) const {
  // Very slow problems get fewer rounds, not unbounded time.
  constexpr double kMostOverrun = 10;
  if (rounds_ < kEnoughRounds) return rounds_ >= 2 && elapsed > kMostOverrun * rules_.seconds;
  if (elapsed >= rules_.seconds) return true;
  if (!rules_.drops_losers) return false;
  return rounds_ >= kMostRounds || std::ranges::count_if(runners_, &Runner::is_running) == 1;
}

// One that dropped out keeps its distance from the rival that put it out. Its own early samples
// would flatter it if the machine slowed down afterwards.
double Race::seconds_of(const Runner& runner) const {
  if (!runner.beaten_by) return median_of(runner.times());
  return runner.behind * seconds_of(runners_[*runner.beaten_by]);
}

}  // namespace opsel::runtime
