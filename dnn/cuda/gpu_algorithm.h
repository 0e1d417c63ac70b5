#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "dnn/core/algorithm.h"
#include "dnn/cuda/gpu.h"

namespace opsel::dnn::cuda {

// A plan that calls queue(call) with `gpu` current. `gpu` must outlive it.
template <class Queue>
PlanPtr plan_on(const Gpu& gpu, Queue queue) {
  class GpuPlan final : public Plan {
   public:
    GpuPlan(int ordinal, Queue&& queue) : ordinal_(ordinal), queue_(std::move(queue)) {}
    void exec(const Call& call) const override {
      const CurrentGpu current(ordinal_);
      queue_(call);
    }

   private:
    int ordinal_;
    Queue queue_;
  };
  return std::make_unique<GpuPlan>(gpu.ordinal(), std::move(queue));
}

// An algorithm for one GPU. The libraries' versions are in the device's key, not in its revision.
class GpuAlgorithm : public Algorithm {
 public:
  GpuAlgorithm(const Gpu& gpu, std::string_view name, Traits traits, std::string revision = "1")
      : Algorithm({name, std::move(revision), traits}), gpu_(gpu) {}

 protected:
  const Gpu& gpu() const { return gpu_; }

 private:
  const Gpu& gpu_;
};

using AlgorithmPtr = std::unique_ptr<const Algorithm>;

}  // namespace opsel::dnn::cuda
