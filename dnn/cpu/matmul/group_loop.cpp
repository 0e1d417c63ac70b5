// Grouped matmul as one matmul sub-operator after another, each chosen for its own shape.
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/ops/matmul/grouped.h"

namespace opsel::dnn::cpu {
namespace {

// Every child is tuned by itself, and many small ones cannot beat one parallel region anyway.
constexpr int kMaxGroups = 4;

class GroupLoopPlan final : public Plan {
 public:
  GroupLoopPlan(const Problem& problem, Builder& builder) : device_(builder.device()) {
    for (int group = 0; group < group_count(problem); ++group) {
      children_.push_back(
          builder.plan_child(problems_.emplace_back(group_problem(problem, group))));
    }
  }

  void exec(const Call& call) const override {
    const std::size_t roles = call.data.size() / children_.size();
    for (std::size_t group = 0; group < children_.size(); ++group) {
      std::array<void*, 4> data{};
      for (std::size_t i = 0; i < roles; ++i) data[i] = call.data[i * children_.size() + group];
      children_[group].exec(call, {data.data(), roles});
    }
  }

  std::optional<Packing> packing(int operand) const override {
    const std::size_t group = operand - children_.size();
    return packing_of(*children_[group].plan, problems_[group].canonical(), Product::kB, device_);
  }

 private:
  const Device& device_;
  std::vector<Problem> problems_;
  std::vector<Child> children_;
};

class GroupLoop final : public Algorithm {
 public:
  GroupLoop() : Algorithm({"matmul_loop", "1", OPSEL_CAPTURE_SAFE}) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    if (group_count(problem) > kMaxGroups) return "it is for at most 4 groups";
    for (int group = 0; group < group_count(problem); ++group) {
      const Product product = group_product(problem, group);
      if (product.rows == 0 || product.columns == 0) return "a group is empty";
    }
    return kAvailable;
  }
  bool is_preferred(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return false;
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    auto plan = std::make_unique<GroupLoopPlan>(problem, builder);
    // A plan is known by the format of its first weights, so that must speak for the rest.
    const int first = group_count(problem);
    for (int i = first + 1; i < 2 * first && problem.operands[i].constant; ++i) {
      if (plan->packing(i)->format != plan->packing(first)->format) {
        fail(OPSEL_UNAVAILABLE, "its children pack their weights in different formats");
      }
    }
    return plan;
  }
};

}  // namespace

const Algorithm& group_loop() {
  static const GroupLoop algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
