#include "src/heuristic.h"

#include <optional>
#include <string>
#include <utility>

#include "src/plan_builder.h"

namespace opsel::runtime {
namespace {

using Algorithms = std::span<const dnn::Algorithm* const>;

// Narrowed to the pinned one, if there is a pin.
Algorithms algorithms_for(const Context& context, const dnn::Problem& problem,
                          const Policy& policy) {
  const Algorithms all = context.device().registry().algorithms(*problem.op);
  if (!policy.pin) return all;
  std::vector<std::string_view> names;
  for (const dnn::Algorithm* algorithm : all) names.push_back(algorithm->name());
  return all.subspan(dnn::find_name(policy.pin->algorithm, names, "algorithm"), 1);
}

dnn::Availability availability(const dnn::Algorithm& algorithm, const dnn::Problem& problem,
                               const dnn::Machine& machine) {
  if (problem.is_empty() && (algorithm.traits(problem) & OPSEL_NAIVE) == 0) {
    return "there is nothing to compute";
  }
  return algorithm.is_available(problem, machine);
}

std::vector<dnn::Config> configs_for(const dnn::Algorithm& algorithm, const dnn::Problem& problem,
                                     const dnn::Machine& machine, const Policy& policy) {
  std::vector<dnn::Config> configs = algorithm.configs(problem, machine);
  if (policy.pin && !policy.pin->config.empty()) {
    std::erase_if(configs,
                  [&](const dnn::Config& config) { return config.text() != policy.pin->config; });
  }
  return configs;
}

std::optional<Planned> first_fit(Context& context, const dnn::Problem& problem,
                                 const dnn::Algorithm& algorithm, const Policy& policy) {
  const dnn::Machine& machine = context.device().machine();
  if (!availability(algorithm, problem, machine).empty()) return std::nullopt;
  for (const dnn::Config& config : configs_for(algorithm, problem, machine, policy)) {
    Planned planned = build_plan(context, problem, algorithm, config, policy);
    if (planned.refusal.empty()) return planned;
  }
  return std::nullopt;
}

// A reproducible choice must not follow the thread count, nor an invariant one the batch's size.
bool is_preferred(const dnn::Algorithm& algorithm, const dnn::Problem& problem,
                  dnn::Machine machine, const Policy& policy) {
  if ((policy.required & OPSEL_BATCH_INVARIANT) != 0 || problem.is_empty()) return true;
  if ((policy.required & OPSEL_DETERMINISTIC) != 0) machine.threads = 1;
  return algorithm.is_available(problem, machine).empty() &&
         algorithm.is_preferred(problem, machine);
}

Planned refused(Context& context, const dnn::Problem& problem, const Policy& policy) {
  std::string reasons;
  std::string previous;
  for (const Planned& planned : plan_all(context, problem, policy)) {
    if (std::exchange(previous, planned.choice.algorithm) == planned.choice.algorithm) continue;
    reasons += dnn::concat(reasons.empty() ? "" : "; ", previous, ": ", planned.refusal);
  }
  return {.choice = {}, .refusal = reasons.empty() ? "the device lacks this operator" : reasons};
}

}  // namespace

Planned plan_by_heuristic(Context& context, const dnn::Problem& problem, const Policy& policy) {
  const dnn::Machine& machine = context.device().machine();
  std::optional<Planned> naive;
  for (const bool preferred : {true, false}) {
    for (const dnn::Algorithm* algorithm : algorithms_for(context, problem, policy)) {
      if (is_preferred(*algorithm, problem, machine, policy) != preferred) continue;
      std::optional<Planned> planned = first_fit(context, problem, *algorithm, policy);
      if (planned && (planned->traits & OPSEL_NAIVE) == 0) return *std::move(planned);
      if (planned && (!naive || planned->choice.children.empty())) naive = std::move(planned);
    }
  }
  return naive ? *std::move(naive) : refused(context, problem, policy);
}

std::optional<Planned> plan_exactly(Context& context, const dnn::Problem& problem,
                                    dnn::Choice choice, const Policy& policy) {
  const Policy exact{policy.strategy, policy.workspace_limit, policy.required, std::move(choice),
                     policy.packed_format};
  try {
    return first_fit(context, problem, *algorithms_for(context, problem, exact).front(), exact);
  } catch (const dnn::Error& error) {
    if (error.status() != OPSEL_INVALID_ARGUMENT) throw;
    return std::nullopt;  // It names an algorithm that this build lacks.
  }
}

std::vector<Planned> plan_all(Context& context, const dnn::Problem& problem, const Policy& policy) {
  const dnn::Machine& machine = context.device().machine();
  std::vector<Planned> all;
  for (const dnn::Algorithm* algorithm : algorithms_for(context, problem, policy)) {
    dnn::Availability reason = availability(*algorithm, problem, machine);
    if (reason.empty()) {
      const std::vector<dnn::Config> configs = configs_for(*algorithm, problem, machine, policy);
      for (const dnn::Config& config : configs) {
        all.push_back(build_plan(context, problem, *algorithm, config, policy));
      }
      if (!configs.empty()) continue;
      reason = "it has no such configuration for this problem";
    }
    all.push_back({.choice = {std::string(algorithm->name())}, .refusal = std::string(reason)});
  }
  return all;
}

}  // namespace opsel::runtime
