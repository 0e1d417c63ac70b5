#include "dnn/adapters/staging.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

namespace opsel::dnn {
namespace {

// Broadcast elements are copied once.
PlanPtr plan_copy_in(const Device& device, Layout from, const Layout& staged) {
  const Layout to = staged.without_broadcast();
  from.shape = to.shape;
  return device.plan_copy(from, to);
}

class StagedPlan final : public Plan {
 public:
  StagedPlan(const Problem& outer, Problem inner, Builder& builder)
      : outer_(outer),
        inner_(std::move(inner)),
        canonical_(inner_.canonical()),
        device_(builder.device()) {
    for (int i = 0; i < outer.size(); ++i) {
      const Layout& given = outer.operands[i].layout;
      const Layout& staged = inner_.operands[i].layout;
      if (staged == given || outer.operands[i].constant || !outer.op->reads(outer, i)) continue;
      const Slot slot = builder.reserve(staged.extent().size());
      if (outer.is_output(i)) {
        outputs_.push_back({i, slot, device_.plan_copy(staged, given)});
      } else {
        inputs_.push_back({i, slot, plan_copy_in(device_, given, staged)});
      }
    }
    child_ = builder.plan_child(inner_);
  }

  void exec(const Call& call) const override {
    // A workspace may be device memory, so the child's pointers go on the stack.
    auto** data = static_cast<void**>(__builtin_alloca(call.data.size_bytes()));
    std::ranges::copy(call.data, data);
    for (const Stage& stage : outputs_) data[stage.operand] = call.at(stage.slot);
    for (const Stage& stage : inputs_) {
      data[stage.operand] = call.at(stage.slot);
      stage.copy->exec(call.with(std::array{call.data[stage.operand], data[stage.operand]}));
    }
    child_.exec(call, {data, call.data.size()});
    for (const Stage& stage : outputs_) {
      stage.copy->exec(call.with(std::array{data[stage.operand], call.data[stage.operand]}));
    }
  }

  // Constant operands are converted once, on their way to the child's packing.
  std::optional<Packing> packing(int operand) const override {
    Packing packing = packing_of(*child_.plan, canonical_, operand, device_);
    const Layout& given = outer_.operands[operand].layout;
    const Layout& staged = inner_.operands[operand].layout;
    if (staged == given) return packing;
    packing.pack = [this, &given, &staged, pack = std::move(packing.pack)](const Call& call) {
      const Buffer copy = device_.allocate(staged.extent().size(), Device::Use::kData);
      plan_copy_in(device_, given, staged)
          ->exec(call.with(std::array<void*, 2>{call.data[0], copy.get()}));
      pack(call.with(std::array<void*, 2>{copy.get(), call.data[1]}));
    };
    return packing;
  }

 private:
  struct Stage {
    int operand;
    Slot slot;
    PlanPtr copy;
  };

  Problem outer_;
  Problem inner_;
  Problem canonical_;
  const Device& device_;
  std::vector<Stage> inputs_;
  std::vector<Stage> outputs_;
  Child child_;
};

}  // namespace

bool StagingAlgorithm::stages_anything(const Problem& problem) const {
  for (int i = 0; i < problem.size(); ++i) {
    if (staged_layout(problem, i) != problem.operands[i].layout) return true;
  }
  return false;
}

PlanPtr StagingAlgorithm::build(const Problem& problem, const Config& /*config*/,
                                Builder& builder) const {
  Description inner = problem;
  for (int i = 0; i < problem.size(); ++i) {
    inner.operands[i].layout = staged_layout(problem, i);
    inner.operands[i].given = Operand::Given::kLayout;
  }
  const auto checked = [&] {
    try {
      return Problem(std::move(inner));
    } catch (const Error& error) {
      fail(OPSEL_UNAVAILABLE, "the converted problem is invalid: ", error.what());
    }
  };
  return std::make_unique<StagedPlan>(problem, checked(), builder);
}

}  // namespace opsel::dnn
