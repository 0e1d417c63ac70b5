#include "src/chooser.h"

#include <optional>
#include <string>
#include <utility>

#include "src/heuristic.h"
#include "src/profiler.h"

namespace opsel::runtime {
namespace {

Planned accepted(Planned planned, const dnn::Problem& problem) {
  if (planned.refusal.empty()) return planned;
  dnn::fail(OPSEL_UNAVAILABLE, "no algorithm fits ", problem.text(), " (", planned.refusal, ")");
}

// Reproducible bits may not depend on timings or on the workspace, which follows the thread count.
// So the algorithms are settled first, and only their configurations are left open.
Policy with_algorithms_settled(Context& context, const dnn::Problem& problem, Policy policy) {
  Policy open = policy;
  open.strategy = OPSEL_STRATEGY_HEURISTIC;
  open.workspace_limit = Policy::kUnlimited;
  const dnn::Choice settled = accepted(plan_by_heuristic(context, problem, open), problem).choice;
  const bool pins_config = policy.pin && policy.pin->text() != policy.pin->without_configs().text();
  policy.pin = pins_config ? settled : settled.without_configs();
  return policy;
}

// A record is advice: its best acceptable candidate is built anew, and must still be what it was.
struct Advice {
  std::optional<Planned> planned;
  bool is_stale = false;
};

Advice follow(Context& context, const dnn::Problem& problem, const cache::Record& record,
              const Policy& policy) {
  for (const cache::Candidate& candidate : record.candidates) {
    const auto workspace = static_cast<std::int64_t>(candidate.workspace);
    if (!candidate.failure.empty() ||
        !policy.refusal(workspace, candidate.traits, candidate.packed_format).empty()) {
      continue;
    }
    try {
      Policy exact = policy;
      exact.strategy = OPSEL_STRATEGY_HEURISTIC;
      exact.pin = dnn::Choice::parse(candidate.choice);
      if (policy.pin && !exact.pin->matches(*policy.pin)) continue;
      Planned planned = plan_by_heuristic(context, problem, exact);
      if (planned.refusal.empty() && planned.revisions == candidate.revisions) {
        return {std::move(planned)};
      }
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_INVALID_ARGUMENT) throw;
    }
    return {std::nullopt, true};
  }
  return {};
}

std::optional<Planned> plan_by_timings(Context& context, const dnn::Problem& problem,
                                       const Policy& policy) {
  const bool may_profile = policy.strategy == OPSEL_STRATEGY_PROFILE;
  if (policy.strategy == OPSEL_STRATEGY_HEURISTIC || problem.is_empty() ||
      (!may_profile && context.store().empty())) {
    return std::nullopt;
  }
  const auto record = context.store().find(context.device().key(), problem.text());
  Advice advice = record ? follow(context, problem, *record, policy) : Advice{};
  opsel_source source = OPSEL_FROM_CACHE;
  if (may_profile && (!record || advice.is_stale)) {
    const cache::Record measured = profile(context, problem, policy.timing);
    context.store().put(measured);
    advice = follow(context, problem, measured, policy);
    source = OPSEL_FROM_PROFILE;
  }
  if (advice.planned) advice.planned->source = source;
  return std::move(advice.planned);
}

Planned plan_within(Context& context, const dnn::Problem& problem, const Policy& policy) {
  if (std::optional<Planned> timed = plan_by_timings(context, problem, policy)) {
    return *std::move(timed);
  }
  return accepted(plan_by_heuristic(context, problem, policy), problem);
}

}  // namespace

Planned choose(Context& context, const dnn::Problem& problem, const Policy& policy) {
  Planned planned =
      (policy.required & dnn::kReproducible) != 0
          ? plan_within(context, problem, with_algorithms_settled(context, problem, policy))
          : plan_within(context, problem, policy);
  if (policy.pin) planned.source = OPSEL_FROM_PIN;
  if (context.log().wants(OPSEL_LOG_DEBUG)) {
    context.log().write(OPSEL_LOG_DEBUG, problem.text(), ": ", planned.choice.text());
  }
  return planned;
}

}  // namespace opsel::runtime
