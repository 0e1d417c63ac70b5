#include <utility>

#include "src/api/boundary.h"
#include "src/api/handles.h"
#include "src/api/owned_report.h"

namespace opsel::runtime {
OwnedReport::OwnedReport(Survey survey) : opsel_report{}, survey_(std::move(survey)) {
  views_.reserve(survey_.entries.size());
  for (const auto& [candidate, refusal] : survey_.entries) {
    opsel_candidate& view = views_.emplace_back();
    view.choice = candidate.choice.c_str();
    view.refusal = or_null(refusal);
    view.failure = or_null(candidate.failure);
    view.packed_format = candidate.packed_format.c_str();
    view.workspace = padded_workspace(static_cast<std::int64_t>(candidate.workspace));
    view.traits = candidate.traits;
    view.seconds = candidate.seconds;
    view.spread = candidate.spread;
    if (candidate.choice == survey_.pick) pick = &view;
    if (candidate.choice == survey_.heuristic) heuristic = &view;
  }
  problem = survey_.problem.c_str();
  machine = survey_.machine.c_str();
  candidates = views_.data();
  candidate_count = views_.size();
  source = survey_.source;
}

}  // namespace opsel::runtime

namespace runtime = opsel::runtime;

opsel_status opsel_survey(opsel_context* context, const opsel_problem* problem,
                          const opsel_policy* policy, const opsel_survey_options* options,
                          const opsel_report** report) {
  return runtime::create(report, [&] {
    runtime::Context& shared = *runtime::required(context, "context").shared;
    const opsel_survey_options given = options == nullptr ? opsel_survey_options{} : *options;
    const runtime::Policy wanted = runtime::Policy::from(policy, shared.strategy());
    runtime::Survey survey =
        runtime::survey(shared, runtime::required(problem, "problem").problem, wanted, given);
    if (wanted.strategy == OPSEL_STRATEGY_PROFILE) context->one_shot.forget();
    return new runtime::OwnedReport(std::move(survey));
  });
}

void opsel_report_destroy(const opsel_report* report) {
  delete static_cast<const runtime::OwnedReport*>(report);
}
