#include "src/plan_builder.h"

#include <algorithm>
#include <utility>

#include "src/chooser.h"

namespace opsel::runtime {
namespace {

// Keeps the books of one plan while its algorithm builds it.
class PlanBuilder final : public dnn::Builder {
 public:
  PlanBuilder(Context& context, const Policy& policy, Planned& planned)
      : context_(context), policy_(policy), planned_(planned) {}

  const dnn::Device& device() const override { return context_.device(); }

  dnn::Slot reserve(std::int64_t bytes, int lanes) override {
    if (!planned_.choice.children.empty()) {
      dnn::fail(OPSEL_INTERNAL_ERROR, planned_.choice.algorithm, " reserves a slot after a child");
    }
    const dnn::Slot slot{reserved_, dnn::round_up(bytes, dnn::kWorkspaceAlignment)};
    planned_.workspace = reserved_ += slot.lane_stride * lanes;
    return slot;
  }

  dnn::Child plan_child(const dnn::Problem& problem) override {
    Policy policy = policy_;
    policy.workspace_limit = std::max<std::int64_t>(0, policy.workspace_limit - reserved_);
    policy.pin.reset();
    if (const std::size_t index = planned_.choice.children.size();
        policy_.pin && index < policy_.pin->children.size()) {
      policy.pin = policy_.pin->children[index];
    }
    Planned child =
        choose_untuned(context_, planned_.child_problems.emplace_back(problem.canonical()), policy);
    planned_.choice.children.push_back(std::move(child.choice));
    planned_.revisions += "," + child.revisions;
    planned_.workspace = std::max(planned_.workspace, reserved_ + child.workspace);
    // A virtue needs the whole tree to have it, while one naive child makes the tree naive.
    const dnn::Traits naive = (planned_.traits | child.traits) & OPSEL_NAIVE;
    planned_.traits = (planned_.traits & child.traits) | naive;
    return {std::move(child.plan), {reserved_}};
  }

 private:
  Context& context_;
  const Policy& policy_;
  Planned& planned_;
  std::int64_t reserved_ = 0;
};

// That of the first constant operand: a plan packs all of them in one way.
std::string packed_format(const dnn::Plan& plan, const dnn::Problem& problem,
                          const dnn::Device& device) {
  for (int i = 0; i < problem.size() && !problem.is_empty(); ++i) {
    if (problem.operands[i].constant) return dnn::packing_of(plan, problem, i, device).format;
  }
  return {};
}

}  // namespace

Planned build_plan(Context& context, const dnn::Problem& problem, const dnn::Algorithm& algorithm,
                   const dnn::Config& config, const Policy& policy) {
  Planned planned{.choice = {std::string(algorithm.name()), config.text()},
                  .revisions = algorithm.revision(),
                  .traits = algorithm.traits(problem)};
  // Traits are known before building, which may be costly.
  planned.refusal = policy.refusal(0, planned.traits | OPSEL_NAIVE, {});
  if (!planned.refusal.empty()) return planned;
  try {
    PlanBuilder builder(context, policy, planned);
    planned.plan = algorithm.build(problem, config, builder);
  } catch (const dnn::Error& error) {
    if (error.status() != OPSEL_UNAVAILABLE) throw;
    planned.refusal = error.what();
    return planned;
  }
  planned.packed_format = packed_format(*planned.plan, problem, context.device());
  planned.refusal = policy.refusal(planned.workspace, planned.traits, planned.packed_format);
  if (policy.pin && !planned.choice.matches(*policy.pin)) {
    planned.refusal = "the policy pins another choice";
  }
  return planned;
}

}  // namespace opsel::runtime
