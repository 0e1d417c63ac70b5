#include "src/profiler.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "dnn/core/accelerator.h"
#include "src/bucket.h"
#include "src/chooser.h"
#include "src/field.h"
#include "src/heuristic.h"
#include "src/ranking.h"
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
// With more, no one child decides the time, and the candidates would be countless.
constexpr std::size_t kMostVariedChildren = 2;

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
    Planned pick = choose_untuned(context_, problem_, {});
    const std::string heuristic = pick.choice.text();
    // The heuristic gives a naive plan only when there is no other.
    std::vector<cache::Candidate> candidates =
        is_too_slow_to_run(pick, problem_) ? std::vector{describe(pick)} : measure(std::move(pick));
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return {.machine = context_.device().key(),
            .problem = problem_.text(),
            .heuristic = heuristic,
            .candidates = std::move(candidates),
            .bucket = bucket_of(problem_),
            .work = work_of(problem_),
            .count = tuning_.count,
            .tuned_at = std::chrono::nanoseconds(now).count(),
            .device = kind_of(context_.device()),
            .lineup = lineup_of(context_.device(), problem_)};
  }

 private:
  using Entrant = Field::Entrant;

  std::vector<cache::Candidate> measure(Planned heuristic) {
    enter(std::move(heuristic), /*is_incumbent=*/true);
    enter_policy_heuristic();
    enter_rivals();
    const double seconds = tuning_.seconds > 0 ? tuning_.seconds : kDefaultSeconds;
    const bool was_crowded = field_.race({std::clamp(seconds, kLeastSeconds, kMostSeconds)});
    if (was_crowded) {
      context_.log().write(OPSEL_LOG_WARNING, "other work crowded the machine while it tuned ",
                           problem_.text(), ", so only a very large gain counts; ",
                           "tune it again with force when the machine is quiet");
    }
    // Waiting for cores can slow a threaded candidate to the speed of one thread, or worse.
    const double handicap = context_.device().machine().threads + 0.25;
    std::vector<cache::Candidate> candidates;
    std::vector<Incumbent> incumbents;
    for (const Entrant& entrant : field_.entrants()) {
      const cache::Candidate& result = candidates.emplace_back(entrant.result);
      context_.log().write(OPSEL_LOG_DEBUG, "timed ", result.choice, " at ",
                           std::round(result.seconds * 1e9) / 1e3, " us");
      if (!entrant.entry.is_incumbent) continue;
      incumbents.push_back({result.choice, was_crowded ? entrant.fastest / handicap : INFINITY});
    }
    rank(candidates, incumbents);
    return candidates;
  }

  void enter_policy_heuristic() {
    try {
      Planned pick = choose_untuned(context_, problem_, policy_);
      if (!is_naive(pick)) enter(std::move(pick), /*is_incumbent=*/true);
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_UNAVAILABLE) throw;
    }
  }

  void enter_rivals() {
    std::vector<Planned> naive;
    for (Planned& planned : plan_all(context_, problem_, {})) {
      if (!planned.refusal.empty()) continue;
      is_naive(planned) ? naive.push_back(std::move(planned)) : enter(std::move(planned));
    }
    std::vector<dnn::Choice> trees;
    for (const Entrant& entrant : field_.entrants()) {
      if (entrant.entry.first_seconds > kPromisingRatio * best_first_seconds_) continue;
      add_with_other_children(entrant.executable.planned(), trees);
    }
    for (dnn::Choice& tree : trees) {
      std::optional<Planned> planned = plan_exactly(context_, problem_, std::move(tree), {});
      if (planned) enter(*std::move(planned));
    }
    // A naive plan never wins and may take minutes, so it runs only if nothing else was right.
    for (Planned& planned : naive) {
      if (std::isinf(best_first_seconds_) && planned.choice.children.empty()) {
        enter(std::move(planned));
      }
    }
  }

  // Children are timed inside their parent, where they meet the caches as they will in use.
  void add_with_other_children(const Planned& parent, std::vector<dnn::Choice>& trees) const {
    if (parent.child_problems.size() > kMostVariedChildren) return;
    for (std::size_t i = 0; i < parent.child_problems.size(); ++i) {
      for (const Planned& child : plan_all(context_, parent.child_problems[i], {})) {
        if (!child.refusal.empty() || is_naive(child)) continue;
        trees.emplace_back(parent.choice).children[i] = child.choice;
      }
    }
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
      // A vendor's library may refuse a problem only when it is called.
      const bool cannot_run =
          error.status() == OPSEL_OUT_OF_MEMORY || error.status() == OPSEL_UNAVAILABLE;
      if (!cannot_run || is_incumbent) throw;
      context_.log().write(OPSEL_LOG_INFO, choice, " is left out: ", error.what());
    }
  }

  Context& context_;
  const dnn::Problem& problem_;
  const Policy& policy_;
  const Tuning& tuning_;
  Field field_;

  std::set<std::string> entered_;
  double best_first_seconds_ = INFINITY;  // Of a right result.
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
  const dnn::Accelerator* accelerator = context.device().accelerator();
  if (accelerator != nullptr && accelerator->is_capturing(nullptr)) {
    dnn::fail(OPSEL_UNAVAILABLE, key, " is not measured while a graph is being captured");
  }
  const std::scoped_lock lock(context.profiling_mutex());
  const Tuned outcome = needed();  // Another thread may have measured it meanwhile.
  if (outcome != Tuned::kAlready) {
    context.records().remember(Profiler(context, problem, policy, tuning).run());
  }
  return outcome;
}

}  // namespace opsel::runtime
