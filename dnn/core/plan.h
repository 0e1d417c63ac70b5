#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dnn/core/executor.h"
#include "dnn/core/operator.h"

namespace opsel::dnn {

// Enough for cache lines and for cuBLAS.
inline constexpr std::int64_t kWorkspaceAlignment = 256;

// A part of the workspace, with a share for each lane.
struct Slot {
  std::int64_t offset = 0;
  std::int64_t lane_stride = 0;
};

// What one execution brings. A constant operand's pointer is that of its packed copy.
struct Call {
  Data data;
  std::byte* workspace;
  Executor& executor;
  void* stream;

  template <class T = std::byte>
  T* operand(int index) const {
    return static_cast<T*>(data[index]);
  }
  template <class T = std::byte>
  T* at(Slot slot, int lane = 0) const {
    return reinterpret_cast<T*>(workspace + slot.offset + slot.lane_stride * lane);
  }
  Call with(Data other) const { return {other, workspace, executor, stream}; }
};

// How a plan wants a constant operand stored.
struct Packing {
  // Equal formats mean equal bytes for equal weights, so it must not depend on the other operands.
  std::string format;
  std::int64_t bytes = 0;
  // Takes the caller's weights and the packed copy as the call's data, with no workspace.
  // It may refer to its plan.
  std::function<void(const Call&)> pack;
  // The offset in the copy that `exec` is given a pointer to.
  std::int64_t origin = 0;
};

// A problem with everything decided. Immutable, so threads share it.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual void exec(const Call& call) const = 0;
  // Without one, the packed copy keeps the operand's own strides.
  virtual std::optional<Packing> packing(int /*operand*/) const { return std::nullopt; }
};

using PlanPtr = std::unique_ptr<const Plan>;

// The plan of a sub-operator. Children run one at a time, so they share their workspace.
struct Child {
  PlanPtr plan;
  Slot workspace;

  void exec(const Call& parent, Data data) const {
    plan->exec({data, parent.at(workspace), parent.executor, parent.stream});
  }
};

}  // namespace opsel::dnn
