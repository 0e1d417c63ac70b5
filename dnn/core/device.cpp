#include "dnn/core/device.h"

namespace opsel::dnn {

Packing packing_of(const Plan& plan, const Problem& problem, int operand, const Device& device) {
  if (std::optional<Packing> own = plan.packing(operand)) return *std::move(own);
  const Layout layout = problem.operands[operand].layout.without_broadcast();
  const Extent extent = layout.extent();
  const auto pack = [&device, layout, extent](const Call& call) {
    const std::array<void*, 2> data = {call.data[0], call.operand(1) - extent.begin};
    device.plan_copy(layout, layout)->exec(call.with(data));
  };
  return {concat("plain/", layout), extent.size(), pack, -extent.begin};
}

}  // namespace opsel::dnn
