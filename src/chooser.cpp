#include "src/chooser.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "src/bucket.h"
#include "src/heuristic.h"
#include "src/profiler.h"

namespace opsel::runtime {
namespace {

Planned by_heuristic(Context& context, const dnn::Problem& problem, const Policy& policy) {
  Planned planned = plan_by_heuristic(context, problem, policy);
  if (planned.refusal.empty()) return planned;
  dnn::fail(OPSEL_UNAVAILABLE, "no algorithm fits ", problem.text(), " (", planned.refusal, ")");
}

// Reproducible bits may not depend on timings or on the workspace, which follows the thread count.
// So the algorithms are settled first, and only their configurations are left open.
Policy with_algorithms_settled(Context& context, const dnn::Problem& problem, Policy policy) {
  if ((policy.required & dnn::kReproducible) == 0) return policy;
  Policy open = policy;
  open.workspace_limit = Policy::kUnlimited;
  const dnn::Choice settled = by_heuristic(context, problem, open).choice;
  const bool pins_config = policy.pin && policy.pin->text() != policy.pin->without_configs().text();
  policy.pin = pins_config ? settled : settled.without_configs();
  return policy;
}

// One choice, with the reason for it.
class Decision {
 public:
  Decision(Context& context, const dnn::Problem& problem, const Policy& policy)
      : context_(context),
        problem_(problem),
        policy_(with_algorithms_settled(context, problem, policy)) {}

  Planned make() {
    if (policy_.strategy != OPSEL_STRATEGY_HEURISTIC && !problem_.is_empty()) {
      if (std::optional<Planned> tuned = by_records()) return *std::move(tuned);
    }
    Planned planned = by_heuristic(context_, problem_, policy_);
    if (record_) refuse_if_wrong(planned);
    return planned;
  }

  std::string reason(opsel_source source) const {
    if (source == OPSEL_FROM_NEIGHBOUR) return "borrowed from " + record_->problem;
    return dnn::concat(source == OPSEL_FROM_HEURISTIC ? "by heuristic, since " : "", reason_);
  }

 private:
  std::optional<Planned> by_records() {
    Records& records = context_.records();
    const bool was_measured = policy_.strategy == OPSEL_STRATEGY_PROFILE && measure();
    std::optional<Planned> planned;
    if (!records.store().empty()) {
      record_ = records.store().find(context_.device().key(), problem_.text());
      planned = record_ ? follow_own() : borrow();
    }
    if (was_measured && planned) {
      planned->source = OPSEL_FROM_PROFILE;
      reason_ = "the best of those just measured";
    } else if (!record_) {
      reason_ = "the cache has no record of it or of a neighbour";
    }
    Records::Counters& counters = records.counters();
    if (is_stale_) {
      ++counters.stale;
    } else if (!planned || was_measured) {
      ++counters.misses;
    } else {
      ++(planned->source == OPSEL_FROM_CACHE ? counters.hits : counters.borrowed);
    }
    return planned;
  }

  // A host that only wants a plan still gets one for a problem that is too large to measure.
  bool measure() {
    try {
      const Tuned tuned = tune(context_, problem_, policy_, {.cold = true});
      is_stale_ = tuned == Tuned::kAgain;
      return tuned != Tuned::kAlready;
    } catch (const dnn::Error& error) {
      if (error.status() != OPSEL_OUT_OF_MEMORY && error.status() != OPSEL_UNAVAILABLE) throw;
      context_.log().write(OPSEL_LOG_WARNING, error.what(), "; going on untuned");
      return false;
    }
  }

  // A record is advice: its best acceptable candidate is built anew, and must be what it was.
  std::optional<Planned> follow_own() {
    reason_ = "nothing in its record meets the policy";
    for (const cache::Candidate& candidate : record_->candidates) {
      const std::optional<dnn::Choice> choice = acceptable(candidate);
      if (!choice) continue;
      std::optional<Planned> planned = rebuild(*choice, candidate, OPSEL_FROM_CACHE);
      is_stale_ |= !planned;
      reason_ = planned ? "the best in the cache" : "its record is stale";
      return planned;
    }
    return std::nullopt;
  }

  std::optional<Planned> borrow() {
    const auto neighbour = context_.records().store().nearest(
        context_.device().key(), bucket_of(problem_), work_of(problem_));
    if (!neighbour) return std::nullopt;
    for (const cache::Candidate& candidate : neighbour->candidates) {
      const std::optional<dnn::Choice> choice = acceptable(candidate);
      if (!choice) continue;
      std::optional<Planned> planned = rebuild(*choice, candidate, OPSEL_FROM_NEIGHBOUR);
      // Configurations follow the sizes, so this problem may not have the neighbour's.
      if (!planned) planned = rebuild(choice->without_configs(), candidate, OPSEL_FROM_NEIGHBOUR);
      if (planned) record_ = neighbour;
      return planned;
    }
    return std::nullopt;
  }

  std::optional<dnn::Choice> acceptable(const cache::Candidate& candidate) const {
    const auto workspace = static_cast<std::int64_t>(
        std::min<std::uint64_t>(candidate.workspace, Policy::kUnlimited / 2));
    if (!candidate.failure.empty() ||
        !policy_.refusal(workspace, candidate.traits, candidate.packed_format).empty()) {
      return std::nullopt;
    }
    try {
      dnn::Choice choice = dnn::Choice::parse(candidate.choice);
      if (!policy_.pin || choice.matches(*policy_.pin)) return choice;
      return std::nullopt;
    } catch (const dnn::Error&) {
      return std::nullopt;
    }
  }

  std::optional<Planned> rebuild(dnn::Choice choice, const cache::Candidate& candidate,
                                 opsel_source source) const {
    std::optional<Planned> planned = plan_exactly(context_, problem_, std::move(choice), policy_);
    if (!planned || planned->revisions != candidate.revisions ||
        (policy_.pin && !planned->choice.matches(*policy_.pin))) {
      return std::nullopt;
    }
    planned->source = source;
    return planned;
  }

  void refuse_if_wrong(const Planned& planned) const {
    const std::string choice = planned.choice.text();
    for (const cache::Candidate& candidate : record_->candidates) {
      if (candidate.failure.empty() || candidate.choice != choice) continue;
      if (candidate.revisions != planned.revisions || policy_.pin) continue;
      dnn::fail(OPSEL_UNAVAILABLE, "no tuned algorithm fits ", record_->problem, ", and ", choice,
                " was wrong when it was checked: ", candidate.failure);
    }
  }

  Context& context_;
  const dnn::Problem& problem_;
  const Policy policy_;
  cache::Store::RecordPtr record_;  // Its own, or that of the neighbour which it borrowed from.
  bool is_stale_ = false;
  std::string_view reason_ = "no cache is consulted";
};

}  // namespace

Planned choose(Context& context, const dnn::Problem& problem, const Policy& policy) {
  Decision decision(context, problem, policy);
  Planned planned = decision.make();
  if (context.log().wants(OPSEL_LOG_INFO)) {
    context.log().write(OPSEL_LOG_INFO, problem.text(), ": ", planned.choice.text(), ": ",
                        policy.pin ? "pinned" : decision.reason(planned.source));
  }
  constexpr double kNoticeableOperations = 1e6;
  if ((planned.traits & OPSEL_NAIVE) != 0 && !policy.pin &&
      problem.op->operations(problem) > kNoticeableOperations &&
      context.device().registry().algorithms(*problem.op).size() > 1 && !problem.is_empty()) {
    context.log().write(OPSEL_LOG_WARNING, problem.text(), ": only the slow ",
                        planned.choice.text(), " meets the policy");
  }
  if (policy.pin) planned.source = OPSEL_FROM_PIN;
  return planned;
}

Planned choose_untuned(Context& context, const dnn::Problem& problem, const Policy& policy) {
  return by_heuristic(context, problem, with_algorithms_settled(context, problem, policy));
}

}  // namespace opsel::runtime
