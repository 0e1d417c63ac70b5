#include "dnn/adapters/group_loop.h"

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "dnn/ops/matmul/grouped.h"

namespace opsel::dnn {
namespace {

// Operands come role by role, so one group's are `count_` apart.
class GroupLoopPlan final : public Plan {
 public:
  GroupLoopPlan(const Problem& problem, bool children_pack, Builder& builder)
      : count_(group_count(problem)) {
    for (int group = 0; group < count_; ++group) {
      Description given = group_problem(problem, group);
      for (Operand& operand : given.operands) operand.constant &= children_pack;
      const Problem single(std::move(given));
      const bool is_packed = single.operands[Product::kB].constant;
      if (single.is_empty()) {
        if (is_packed) fail(OPSEL_UNAVAILABLE, "an empty group has no child to pack its weights");
        continue;
      }
      const Child& child = children_[group] = builder.plan_child(single);
      if (is_packed)
        add_packing(packing_of(*child.plan, single.canonical(), Product::kB, builder.device()));
    }
  }

  void exec(const Call& call) const override {
    std::array<void*, Product::kParts> data{};
    const std::size_t roles = call.data.size() / count_;
    for (const auto& [group, child] : children_) {
      for (std::size_t role = 0; role < roles; ++role)
        data[role] = call.data[role * count_ + group];
      child.exec(call, {data.data(), roles});
    }
  }

  std::optional<Packing> packing(int operand) const override {
    if (packings_.empty()) return std::nullopt;
    return packings_[operand - count_];
  }

 private:
  // A plan is known by the format of its first weights, so that must speak for the rest.
  void add_packing(Packing packing) {
    if (!packings_.empty() && packing.format != packings_.front().format) {
      fail(OPSEL_UNAVAILABLE, "its children pack their weights in different formats");
    }
    packings_.push_back(std::move(packing));
  }

  int count_;
  std::map<int, Child> children_;  // Of the groups that have output elements.
  std::vector<Packing> packings_;  // None, or one for each group.
};

}  // namespace

Availability GroupLoop::is_available(const Problem& problem, const Machine& /*machine*/) const {
  return group_count(problem) > rules_.most_groups ? rules_.too_many : kAvailable;
}

bool GroupLoop::is_preferred(const Problem& problem, const Machine& /*machine*/) const {
  return problem.op->operations(problem) > rules_.large_group * group_count(problem);
}

PlanPtr GroupLoop::build(const Problem& problem, const Config& /*config*/, Builder& builder) const {
  return std::make_unique<GroupLoopPlan>(problem, rules_.children_pack, builder);
}

}  // namespace opsel::dnn
