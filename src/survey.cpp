#include "src/survey.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/chooser.h"
#include "src/field.h"
#include "src/heuristic.h"
#include "src/profiler.h"
#include "src/staleness.h"

namespace opsel::runtime {
namespace {

constexpr double kThoroughCheckOperations = 2e8;
constexpr double kQuickCheckOperations = 1e6;
constexpr double kDefaultSeconds = 0.02;
constexpr int kRounds = 9;
// Weights that total this much outlast any last-level cache.
constexpr std::int64_t kColdBytes = 256 << 20;

void check_options(const opsel_survey_options& options) {
  if (static_cast<unsigned>(options.action) > OPSEL_SURVEY_TIME_ALL) {
    dnn::reject("the survey's action is out of range");
  }
  for (const double seconds : {options.seconds, options.tuning_seconds}) {
    if (seconds < 0 || !std::isfinite(seconds)) dnn::reject("a survey cannot take ", seconds, " s");
  }
}

void include(std::vector<Planned>& plans, Planned planned) {
  const std::string text = planned.choice.text();
  if (std::ranges::none_of(plans, [&](const Planned& p) { return p.choice.text() == text; })) {
    plans.push_back(std::move(planned));
  }
}

// Tuning also tries adapters over other children than the heuristic gives them.
void include_tuned_trees(Context& context, const dnn::Problem& problem, const Policy& policy,
                         const cache::Record& record, std::vector<Planned>& plans) {
  for (const cache::Candidate& candidate : record.candidates) {
    dnn::Choice choice = dnn::Choice::parse(candidate.choice);
    if (choice.children.empty() || (policy.pin && !choice.matches(*policy.pin))) continue;
    std::optional<Planned> planned = plan_exactly(context, problem, std::move(choice), policy);
    if (planned) include(plans, *std::move(planned));
  }
}

void add_cached_times(const cache::Record& record, Survey& survey) {
  for (Survey::Entry& entry : survey.entries) {
    const auto timed =
        std::ranges::find(record.candidates, entry.candidate.choice, &cache::Candidate::choice);
    if (timed != record.candidates.end() && timed->revisions == entry.candidate.revisions) {
      entry.candidate.seconds = timed->seconds;
      entry.candidate.spread = timed->spread;
      entry.candidate.failure = timed->failure;
    }
  }
}

void run_candidates(Context& context, const dnn::Problem& problem, std::vector<Planned> plans,
                    const opsel_survey_options& options, Survey& survey) {
  const bool is_timed = options.action != OPSEL_SURVEY_CHECK;
  Field field(context, problem,
              {is_timed ? kQuickCheckOperations : kThoroughCheckOperations,
               is_timed && options.cold != 0 ? kColdBytes : 0});
  std::vector<Survey::Entry*> entries;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    if (!plans[i].refusal.empty()) continue;
    field.enter(std::move(plans[i]));
    entries.push_back(&survey.entries[i]);
  }
  const double each = options.seconds > 0 ? options.seconds : kDefaultSeconds;
  if (is_timed && field.race({.seconds = each * static_cast<double>(entries.size()),
                              .drops_losers = false,
                              .sample_seconds = each / kRounds})) {
    context.log().write(OPSEL_LOG_WARNING, "other work crowded the machine while it timed ",
                        survey.problem);
  }
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i]->candidate = field.entrants()[i].result;
}

}  // namespace

Survey survey(Context& context, const dnn::Problem& given, const Policy& given_policy,
              const opsel_survey_options& options) {
  check_options(options);
  const dnn::Problem problem = given.canonical();
  Survey survey{problem.text(), context.device().key()};
  Policy policy = given_policy;
  bool was_measured = false;
  if (policy.strategy == OPSEL_STRATEGY_PROFILE) {
    const Tuning tuning{options.cold != 0, options.force != 0,
                        std::max<std::uint64_t>(options.count, 1), options.tuning_seconds};
    was_measured = tune(context, problem, policy, tuning) != Tuned::kAlready;
    policy.strategy = OPSEL_STRATEGY_CACHED;
  }

  const bool is_pick_alone = options.action == OPSEL_SURVEY_TIME_PICK;
  std::vector<Planned> plans;
  const auto record = context.records().store().find(survey.machine, survey.problem);
  if (!is_pick_alone) {
    plans = plan_all(context, problem, policy);
    if (record && why_stale(context.device(), problem, *record).empty()) {
      include_tuned_trees(context, problem, policy, *record, plans);
    }
  }
  try {
    Planned pick = choose(context, problem, policy);
    survey.pick = pick.choice.text();
    survey.source =
        was_measured && pick.source == OPSEL_FROM_CACHE ? OPSEL_FROM_PROFILE : pick.source;
    include(plans, std::move(pick));
    Planned heuristic = choose_untuned(context, problem, policy);
    survey.heuristic = heuristic.choice.text();
    if (!is_pick_alone) include(plans, std::move(heuristic));
  } catch (const dnn::Error& error) {
    if (error.status() != OPSEL_UNAVAILABLE || is_pick_alone) throw;
    context.log().write(OPSEL_LOG_WARNING, error.what());
  }

  for (Planned& planned : plans) {
    if (options.action != OPSEL_SURVEY_LIST && planned.refusal.empty() && !policy.pin &&
        is_too_slow_to_run(planned, problem) && planned.choice.text() != survey.pick) {
      planned.refusal = "too slow to run at this size, unless it is pinned";
    }
    survey.entries.push_back({describe(planned), planned.refusal});
  }
  if (options.action != OPSEL_SURVEY_LIST) {
    run_candidates(context, problem, std::move(plans), options, survey);
  } else if (record) {
    add_cached_times(*record, survey);
  }
  return survey;
}

}  // namespace opsel::runtime
