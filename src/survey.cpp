#include "src/survey.h"

#include <algorithm>
#include <utility>

#include "src/chooser.h"
#include "src/heuristic.h"
#include "src/profiler.h"
#include "src/trial.h"

namespace opsel::runtime {
namespace {

constexpr double kCheckedOperations = 2e8;

void add_cached_times(Context& context, Survey& survey) {
  const auto record = context.store().find(survey.machine, survey.problem);
  if (!record) return;
  for (Survey::Entry& entry : survey.entries) {
    const auto timed =
        std::ranges::find(record->candidates, entry.candidate.choice, &cache::Candidate::choice);
    if (timed != record->candidates.end() && timed->revisions == entry.candidate.revisions) {
      entry.candidate = *timed;
    }
  }
}

void run_candidates(Context& context, const dnn::Problem& problem, std::vector<Planned> plans,
                    const Policy& policy, opsel_survey_action action, Survey& survey) {
  std::vector<Executable> runnable;
  std::vector<cache::Candidate*> results;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    if (!plans[i].refusal.empty()) continue;
    runnable.emplace_back(context, problem, problem, std::move(plans[i]));
    results.push_back(&survey.entries[i].candidate);
  }
  if (action == OPSEL_SURVEY_CHECK) {
    Trial trial(context, problem, kCheckedOperations, /*cold=*/false);
    for (std::size_t i = 0; i < runnable.size(); ++i)
      results[i]->failure = trial.check(runnable[i]);
    return;
  }
  for (std::size_t i = 0;
       cache::Candidate& timed : race(context, problem, runnable, policy.timing)) {
    *results[i++] = std::move(timed);
  }
}

}  // namespace

Survey survey(Context& context, const dnn::Problem& given, const Policy& policy,
              opsel_survey_action action) {
  const dnn::Problem problem = given.canonical();
  Survey survey{problem.text(), context.device().key()};
  std::vector<Planned> plans;
  try {
    Planned pick = choose(context, problem, policy);
    survey.pick = pick.choice.text();
    survey.source = pick.source;
    plans.push_back(std::move(pick));
    Policy untuned = policy;
    untuned.strategy = OPSEL_STRATEGY_HEURISTIC;
    survey.heuristic = choose(context, problem, untuned).choice.text();
  } catch (const dnn::Error& error) {
    if (error.status() != OPSEL_UNAVAILABLE || action == OPSEL_SURVEY_TIME_PICK) throw;
  }
  if (action != OPSEL_SURVEY_TIME_PICK) {
    plans = plan_all(context, problem, policy);
    for (Planned& planned : plans) {
      const bool is_slow = (planned.traits & OPSEL_NAIVE) != 0 && !policy.pin &&
                           planned.choice.text() != survey.pick &&
                           problem.op->operations(problem) > kCheckedOperations / 10;
      if (action != OPSEL_SURVEY_LIST && is_slow && planned.refusal.empty()) {
        planned.refusal = "too slow to run at this size, unless it is pinned";
      }
    }
  }
  for (const Planned& planned : plans)
    survey.entries.push_back({describe(planned), planned.refusal});
  if (action == OPSEL_SURVEY_LIST) {
    add_cached_times(context, survey);
  } else {
    run_candidates(context, problem, std::move(plans), policy, action, survey);
  }
  return survey;
}

}  // namespace opsel::runtime
