#include "src/profiler.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "src/bucket.h"
#include "src/chooser.h"
#include "src/field.h"
#include "src/heuristic.h"
#include "src/staleness.h"

namespace opsel::runtime {
namespace {

constexpr double kDefaultSeconds = 0.1;
constexpr double kLeastSeconds = 0.02;
constexpr double kMostSeconds = 1;
constexpr double kCheckedOperations = 1e6;
constexpr std::int64_t kColdBytes = 96 << 20;
// An adapter further behind than this will not win with another child.
constexpr double kPromisingRatio = 2;
// Less than this is not worth a pick that differs from one tuning to the next.
constexpr double kLeastGain = 0.015;

class Profiler {
 public:
  Profiler(Context& context, const dnn::Problem& problem, const Policy& policy,
           const Tuning& tuning)
      : context_(context),
        problem_(problem),
        policy_(policy),
        tuning_(tuning),
        field_(context, problem, {kCheckedOperations, tuning.cold ? kColdBytes : 0}) {}

  cache::Record run() {
    enter_incumbents();
    enter_rivals();
    const double seconds = tuning_.seconds > 0 ? tuning_.seconds : kDefaultSeconds;
    was_crowded_ = field_.race({std::clamp(seconds, kLeastSeconds, kMostSeconds)});
    if (was_crowded_) {
      context_.log().write(OPSEL_LOG_WARNING, "other work crowded the machine while it tuned ",
                           problem_.text(), ", so only a very large gain replaces the heuristic's ",
                           "pick; tune it again with force when the machine is quiet");
    }
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return {.machine = context_.device().key(),
            .problem = problem_.text(),
            .heuristic = incumbents_.front(),
            .candidates = ranking(),
            .bucket = bucket_of(problem_),
            .work = work_of(problem_),
            .count = tuning_.count,
            .tuned_at = std::chrono::nanoseconds(now).count(),
            .device = kind_of(context_.device()),
            .lineup = lineup_of(context_.device(), problem_)};
  }

 private:
  using Entrant = Field::Entrant;

  // The heuristic's picks, without the caller's policy and with it.
  void enter_incumbents() {
    std::vector<Planned> picks;
    picks.push_back(choose_untuned(context_, problem_, {}));
    if (is_too_slow_to_run(picks.front(), problem_)) {
      dnn::fail(OPSEL_UNAVAILABLE, "only a naive algorithm fits ", problem_.text(),
                ", and it is too slow to time");
    }
    try {
      picks.push_back(choose_untuned(context_, problem_, policy_));
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_UNAVAILABLE) throw;
    }
    for (Planned& pick : picks) {
      if (!incumbents_.empty() && is_naive(pick)) continue;
      incumbents_.push_back(pick.choice.text());
      enter(std::move(pick), /*is_incumbent=*/true);
    }
  }

  void enter_rivals() {
    std::vector<Planned> naive;
    for (Planned& planned : plan_all(context_, problem_, {})) {
      if (!planned.refusal.empty()) continue;
      is_naive(planned) ? naive.push_back(std::move(planned)) : enter(std::move(planned));
    }
    for (std::size_t i = 0, count = field_.entrants().size(); i < count; ++i) {
      const Entrant& entrant = field_.entrants()[i];
      if (entrant.entry.first_seconds > kPromisingRatio * best_first_seconds_) continue;
      for (const dnn::Choice& choice : with_other_children(entrant.executable.planned())) {
        std::optional<Planned> planned = plan_exactly(context_, problem_, choice, {});
        if (planned) enter(*std::move(planned));
      }
    }
    // A naive plan never wins and may take minutes, so it runs only if nothing else was right.
    for (Planned& planned : naive) {
      if (std::isinf(best_first_seconds_) && planned.choice.children.empty()) {
        enter(std::move(planned));
      }
    }
  }

  // Children are timed inside their parent, where they meet the caches as they will in use.
  std::vector<dnn::Choice> with_other_children(const Planned& parent) const {
    std::vector<dnn::Choice> choices;
    for (std::size_t i = 0; i < parent.child_problems.size(); ++i) {
      for (const Planned& child : plan_all(context_, parent.child_problems[i], {})) {
        if (!child.refusal.empty() || is_naive(child)) continue;
        choices.emplace_back(parent.choice).children[i] = child.choice;
      }
    }
    return choices;
  }

  void enter(Planned planned, bool is_incumbent = false) {
    const std::string choice = planned.choice.text();
    if (!entered_.insert(choice).second) return;
    const bool is_eligible =
        policy_.refusal(planned.workspace, planned.traits, planned.packed_format).empty() &&
        (!policy_.pin || planned.choice.matches(*policy_.pin));
    try {
      Entrant& entrant = field_.enter(std::move(planned));
      entrant.entry.is_eligible = is_eligible;
      entrant.entry.is_incumbent = is_incumbent;
      if (entrant.result.failure.empty()) {
        best_first_seconds_ = std::min(best_first_seconds_, entrant.entry.first_seconds);
      } else {
        context_.log().write(OPSEL_LOG_WARNING, choice, " is wrong for ", problem_.text(), ": ",
                             entrant.result.failure);
      }
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_OUT_OF_MEMORY || is_incumbent) throw;
      context_.log().write(OPSEL_LOG_INFO, choice, " is left out: ", error.what());
    }
  }

  bool clearly_beats(const Entrant& rival, const Entrant& incumbent) const {
    // Waiting for cores can slow a threaded candidate to the speed of one thread, or worse.
    if (was_crowded_) {
      return rival.result.seconds * (context_.device().machine().threads + 0.25) <
             incumbent.fastest;
    }
    const double noise = 2 * std::hypot(rival.result.spread, incumbent.result.spread);
    return rival.result.seconds * (1 + std::max(noise, kLeastGain)) < incumbent.result.seconds;
  }

  // Fastest first, except that an incumbent goes before all that did not clearly beat it.
  std::vector<cache::Candidate> ranking() const {
    std::vector<const Entrant*> order;
    for (const Entrant& entrant : field_.entrants()) order.push_back(&entrant);
    std::ranges::stable_sort(order, {}, [](const Entrant* entrant) {
      return std::pair(!entrant->result.failure.empty(), entrant->result.seconds);
    });
    for (auto choice = incumbents_.rbegin(); choice != incumbents_.rend(); ++choice) {
      const auto incumbent =
          std::ranges::find(order, *choice, [](const Entrant* e) { return e->result.choice; });
      const Entrant& holder = **incumbent;
      if (!holder.result.failure.empty()) continue;
      const auto winners_end = std::stable_partition(
          order.begin(), incumbent, [&](const Entrant* e) { return clearly_beats(*e, holder); });
      std::rotate(winners_end, incumbent, incumbent + 1);
    }
    std::vector<cache::Candidate> candidates;
    for (const Entrant* entrant : order) {
      const cache::Candidate& result = candidates.emplace_back(entrant->result);
      context_.log().write(OPSEL_LOG_DEBUG, "timed ", result.choice, " at ",
                           std::round(result.seconds * 1e9) / 1e3, " us");
    }
    return candidates;
  }

  Context& context_;
  const dnn::Problem& problem_;
  const Policy& policy_;
  const Tuning& tuning_;
  Field field_;
  std::vector<std::string> incumbents_;
  std::set<std::string> entered_;
  double best_first_seconds_ = INFINITY;  // Of a right result.
  bool was_crowded_ = false;
};

}  // namespace

Tuned tune(Context& context, const dnn::Problem& problem, const Policy& policy,
           const Tuning& tuning) {
  const std::string key = problem.text();
  const auto needed = [&] {
    const auto record = context.records().store().find(context.device().key(), key);
    if (!record) return Tuned::kFirstTime;
    const bool is_good = !tuning.force && why_stale(context.device(), problem, *record).empty();
    return is_good ? Tuned::kAlready : Tuned::kAgain;
  };
  if (problem.is_empty() || needed() == Tuned::kAlready) return Tuned::kAlready;
  const std::scoped_lock lock(context.profiling_mutex());
  const Tuned outcome = needed();  // Another thread may have measured it meanwhile.
  if (outcome != Tuned::kAlready) {
    context.records().remember(Profiler(context, problem, policy, tuning).run());
  }
  return outcome;
}

}  // namespace opsel::runtime
