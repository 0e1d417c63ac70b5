#include <utility>

#include "src/api/boundary.h"
#include "src/api/handles.h"

namespace opsel::runtime {
namespace {

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

// A report with the strings that it points into.
class OwnedReport : public opsel_report {
 public:
  explicit OwnedReport(Survey survey) : opsel_report{}, survey_(std::move(survey)) {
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

 private:
  Survey survey_;
  std::vector<opsel_candidate> views_;
};

}  // namespace

const opsel_report* make_report(Survey survey) { return new OwnedReport(std::move(survey)); }

}  // namespace opsel::runtime

namespace runtime = opsel::runtime;

opsel_status opsel_survey(opsel_context* context, const opsel_problem* problem,
                          const opsel_policy* policy, const opsel_survey_options* options,
                          const opsel_report** report) {
  return runtime::create(report, [&] {
    runtime::Context& shared = *runtime::required(context, "context").shared;
    const opsel_survey_options given = options == nullptr ? opsel_survey_options{} : *options;
    runtime::Policy wanted = runtime::Policy::from(policy, shared.strategy());
    wanted.timing = {given.seconds, given.cold != 0};
    return runtime::make_report(runtime::survey(
        shared, runtime::required(problem, "problem").problem, wanted, given.action));
  });
}

void opsel_report_destroy(const opsel_report* report) {
  delete static_cast<const runtime::OwnedReport*>(report);
}
